//! The kernels that serve a network which is made of Burn's tensors.

use burn::tensor::{DType, Tensor};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use decode_cube::to_cube;

use super::cache::{Cache, Nodes};
use super::call::Call;
use super::gpu::Gpu;
use super::kernels::attention::{self, Attention, Gate, Heads, LARGEST_HEAD, Scores, Turn};
use super::kernels::call::{DeviceCall, Pool};
use super::kernels::rows::gather;
use super::store::{Contents, Layout};
use crate::{Error, Result};

const WHAT: &str = "the attention of a call";

/// What the layers of one pass share: its call, on the device.
#[derive(Debug)]
pub(crate) struct TensorAttention {
    call: DeviceCall,
    capacity: usize,
}

impl TensorAttention {
    /// Whether the kernels can attend with heads like `keys`. They work in `f32`, so wider numbers would lose digits.
    pub(crate) fn takes(keys: &Tensor<3>) -> bool {
        keys.dims()[2] <= LARGEST_HEAD && keys.dtype() != DType::F64 && to_cube(keys).is_some()
    }

    pub(crate) fn new(gpu: &Gpu, Nodes { table, slots, .. }: Nodes<'_>) -> Result<Self> {
        let call = Call::new(table, slots);
        let upload = || gpu.temporary(WHAT, call.bytes() / 4).map(|buffer| call.upload(gpu, &buffer, slots.len()));
        Ok(Self { call: gpu.on_stream(upload)?, capacity: table.limits().capacity })
    }

    /// Attends with queries, keys and values whose shapes and devices are checked, and caches the last two in `dtype`.
    pub(crate) fn attend(&self, cache: &mut Cache, tensors: [Tensor<3>; 3], dtype: DType) -> Result<Tensor<3>> {
        let (gpu, query_dtype) = (cache.gpu().clone(), tensors[0].dtype());
        let ([nodes, heads, head_dim], kv_heads) = (tensors[0].dims(), tensors[1].dims()[1]);
        let [Some(queries), Some(keys), Some(values)] = tensors.map(|tensor| to_cube(&tensor.cast(DType::F32))) else {
            return Err(Error::device("the attention kernel cannot read these tensors"));
        };
        let attended = gpu.on_stream(|| {
            let layout = Layout { pool: Pool::Slots, contents: Contents::Heads { kv_heads, head_dim } };
            let (stores, _) = cache.next_stores(&[layout], dtype, self.call.extent(), self.capacity)?;
            let (scale, target) = ((head_dim as f32).sqrt().recip(), gpu.temporary(WHAT, nodes * heads * head_dim)?);
            let attention = Attention {
                heads,
                queries: as_heads(&queries),
                keys_and_values: Some([&keys, &values].map(as_heads)),
                entries: stores[0].entries().expect("the layout is one of heads"),
                scores: Scores { scale, growth: None, window: None, first_position: 0, sinks: None },
                gate: Gate::default(),
                parameters: None,
                parts: &gpu.temporary(WHAT, attention::parts_bytes(head_dim) / 4)?,
                target: &target,
            };
            attention.launch(gpu.client(), &self.call);
            gpu.tensor(target, [nodes, heads, head_dim])
        })?;
        Ok(attended.cast(query_dtype))
    }
}

fn as_heads(tensor: &CubeTensor) -> Heads<'_> {
    let strides = [0, 1, 2].map(|dim| tensor.meta.strides()[dim]);
    Heads { numbers: &tensor.handle, offset: 0, strides, norm: None, turn: Turn::default() }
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
