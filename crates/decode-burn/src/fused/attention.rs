//! The kernels that serve a network which is made of Burn's tensors.

use burn::tensor::{DType, Tensor};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use decode_cube::to_cube;

use super::call::{Call, DeviceCall};
use super::gpu::Gpu;
use super::kernels::attention::{self, Attention, LARGEST_HEAD};
use super::kernels::heads::{self, Heads};
use super::kernels::rows::gather;
use super::store::{Keys, next_stores};
use crate::{Error, Pass, Result};

const WHAT: &str = "the attention of a call";

/// What the layers of one pass share: its call, on the device.
#[derive(Debug)]
pub(crate) struct TensorAttention {
    gpu: Gpu,
    call: DeviceCall,
    span: usize,
}

impl TensorAttention {
    /// Whether the kernels can attend with heads like `keys`. They work in `f32`, so wider numbers would lose digits.
    pub(crate) fn takes(keys: &Tensor<3>) -> bool {
        keys.dims()[2] <= LARGEST_HEAD && keys.dtype() != DType::F64 && to_cube(keys).is_some()
    }

    pub(crate) fn new(gpu: Gpu, pass: &Pass<'_>) -> Result<Self> {
        let call = Call::new(pass.table, pass.slots, None);
        let upload =
            || gpu.temporary(WHAT, call.bytes() / 4).map(|buffer| call.upload(&gpu, &buffer, pass.slots.len()));
        Ok(Self { call: gpu.on_stream(upload)?, span: call.span(), gpu })
    }

    /// [`Pass::attend`], for queries, keys and values whose shapes and devices are checked.
    pub(crate) fn attend(&self, pass: &mut Pass<'_>, tensors: [Tensor<3>; 3]) -> Result<Tensor<3>> {
        let Self { gpu, call, span } = self;
        let ([nodes, heads, head_dim], kv_heads) = (tensors[0].dims(), tensors[1].dims()[1]);
        let (query_dtype, key_dtype) = (tensors[0].dtype(), tensors[1].dtype());
        let [Some(queries), Some(keys), Some(values)] = tensors.map(|tensor| to_cube(&tensor.cast(DType::F32))) else {
            return Err(Error::device("the attention kernel cannot read these tensors"));
        };
        let attended = gpu.on_stream(|| {
            let (stores, _) = next_stores(pass, gpu, Keys { layers: 1, kv_heads, head_dim, dtype: key_dtype }, *span)?;
            let prepared = gpu.temporary(WHAT, nodes * heads * head_dim.next_multiple_of(4))?;
            let target = gpu.temporary(WHAT, nodes * heads * head_dim)?;
            let parts = gpu.temporary(WHAT, attention::parts_bytes(head_dim) / 4)?;
            let splits = attention::splits(nodes * heads, call.longest_path());
            heads::prepare(gpu.client(), call, &[&queries, &keys, &values].map(as_heads), None, stores[0], &prepared);
            let attention = Attention { heads, queries: &prepared, splits, parts: &parts, target: &target };
            attention.launch(gpu.client(), call, stores[0]);
            gpu.tensor(target, [nodes, heads, head_dim])
        })?;
        Ok(attended.cast(query_dtype))
    }
}

fn as_heads(tensor: &CubeTensor) -> Heads<'_> {
    let strides = tensor.meta.strides();
    Heads {
        numbers: &tensor.handle,
        count: tensor.meta.shape()[1],
        offset: 0,
        strides: [0, 1, 2].map(|dim| strides[dim]),
    }
}

/// Some rows of `states`, unless they are not in `f32`. Burn's own `select` compiles a kernel for each new shape.
pub(crate) fn select_rows(gpu: &Gpu, states: &Tensor<2>, rows: &[usize]) -> Option<Result<Tensor<2>>> {
    let width = states.dims()[1];
    let source = into_contiguous(to_cube(states).filter(|states| states.dtype == DType::F32 && width > 0)?);
    let rows: Vec<_> = rows.iter().map(|&row| row as u32).collect();
    Some(gpu.temporary("the states of a call", rows.len() * width).and_then(|target| {
        gather(gpu.client(), &source.handle, &rows, &target, width);
        gpu.tensor(target, [rows.len(), width])
    }))
}
