//! From Burn's tensors and devices to CubeCL's, and back.

use burn::backend::{BackendTensor, DispatchKindConversion, DispatchTensor};
use burn::tensor::kind::Basic;
use burn::tensor::{DType, Device, Tensor};
use burn_cubecl::kernel::untile;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{CubeBackend, CubeDevice};

/// Burn has this conversion only in a build with a CubeCL backend and without fusion, and the program's features decide
/// that. Rust picks the inherent functions where their bound holds, and those of [`Unavailable`] elsewhere.
struct Conversion<T>(std::marker::PhantomData<T>);

#[allow(dead_code, reason = "a build uses either these or those of `Unavailable`")]
impl<T: DispatchKindConversion<CubeBackend>> Conversion<T> {
    fn unwrap(tensor: DispatchTensor) -> Option<BackendTensor<CubeBackend>> {
        T::try_into_backend(tensor).ok()
    }

    fn wrap(tensor: BackendTensor<CubeBackend>) -> Option<DispatchTensor> {
        Some(T::from_backend(tensor))
    }
}

#[allow(dead_code, reason = "a build uses either these or the inherent functions")]
trait Unavailable {
    fn unwrap(_: DispatchTensor) -> Option<BackendTensor<CubeBackend>> {
        None
    }

    fn wrap(_: BackendTensor<CubeBackend>) -> Option<DispatchTensor> {
        None
    }
}

impl<T> Unavailable for Conversion<T> {}

/// The buffer and strides behind a tensor, which need not be contiguous. It is `None` off CubeCL devices, for a tensor
/// that is quantised or has autodiff, and under Burn's `fusion`, where a tensor stands for work that may not have run.
pub fn to_cube<const D: usize, K: Basic>(tensor: &Tensor<D, K>) -> Option<CubeTensor> {
    match Conversion::<DispatchTensor>::unwrap(tensor.clone().into_dispatch())? {
        BackendTensor::Float(tensor) | BackendTensor::Int(tensor) => Some(untile(tensor)),
        _ => None,
    }
}

/// The Burn tensor of a buffer of floats or of `i32`, of which `K` must be the kind. It is `None` only in a build where
/// [`to_cube`] always is.
pub fn from_cube<const D: usize, K: Basic>(tensor: CubeTensor) -> Option<Tensor<D, K>> {
    let tensor = if tensor.dtype == DType::I32 { BackendTensor::Int(tensor) } else { BackendTensor::Float(tensor) };
    Conversion::<DispatchTensor>::wrap(tensor).map(Tensor::from_dispatch)
}

/// The CubeCL device behind `device`, if [`to_cube`] can take its tensors.
pub fn cube_device(device: &Device) -> Option<CubeDevice> {
    to_cube(&Tensor::<1>::empty([0], device)).map(|tensor| tensor.device)
}
