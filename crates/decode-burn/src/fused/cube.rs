//! The way from Burn's tensors and devices to CubeCL's, and back.
//!
//! With Burn's feature `fusion`, a tensor is a handle to work that may not have run, and no kernel of ours can read it.
//! Any crate in a program can turn that feature on, so the types are compared when the program runs, and every function
//! here then gives `None`.

use std::any::{Any, TypeId};

use burn::backend::{BackendTensor, Cube, DispatchDevice, DispatchTensorKind};
use burn::tensor::{Device, Tensor};
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{CubeBackend, CubeDevice};

/// The CubeCL device behind `device`, if our kernels can use its tensors.
pub(crate) fn cube_device(device: &Device) -> Option<CubeDevice> {
    let is_unfused = TypeId::of::<Cube>() == TypeId::of::<CubeBackend>();
    match device.as_dispatch() {
        DispatchDevice::Cube(device) if is_unfused => Some(device.clone()),
        #[allow(unreachable_patterns, reason = "reached only when Burn has another backend")]
        _ => None,
    }
}

/// The buffer and strides behind `tensor`, which need not be contiguous.
pub(crate) fn to_cube<const D: usize>(tensor: &Tensor<D>) -> Option<CubeTensor> {
    match tensor.clone().into_dispatch().kind {
        DispatchTensorKind::Cube(BackendTensor::Float(primitive)) => same_type(primitive),
        _ => None,
    }
}

/// The Burn tensor of a buffer of floats that has `D` dimensions.
pub(crate) fn from_cube<const D: usize>(tensor: CubeTensor) -> Option<Tensor<D>> {
    same_type(tensor).map(Tensor::from_primitive::<Cube>)
}

fn same_type<From: Any, To: Any>(value: From) -> Option<To> {
    (&mut Some(value) as &mut dyn Any).downcast_mut::<Option<To>>()?.take()
}
