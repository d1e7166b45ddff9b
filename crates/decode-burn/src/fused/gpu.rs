//! A CubeCL device that can run our kernels, and its memory.

use std::fmt;

use burn::tensor::StreamId;
use burn::tensor::{DType, Device, Tensor};
use burn_cubecl::CubeDevice;
use burn_cubecl::cubecl::bytes::Bytes;
use burn_cubecl::cubecl::prelude::{Client, CubeElement};
use burn_cubecl::cubecl::server::Handle;
use burn_cubecl::tensor::CubeTensor;
use decode_cube::{cube_device, from_cube};

use super::kernels;
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Gpu {
    device: CubeDevice,
    client: Client,
    stream: StreamId,
    /// wgpu's own handle, if this crate opened the device.
    wgpu: Option<wgpu::Device>,
}

impl Gpu {
    /// `None` unless `device` is CubeCL's and has all that the kernels need.
    pub(crate) fn new(device: &Device) -> Option<Self> {
        let cube = cube_device(device)?;
        let client = cube.client();
        let hardware = &client.properties().hardware;
        let suffices = hardware.max_units_per_cube as usize >= kernels::UNITS
            && hardware.max_cube_dim.0 as usize >= kernels::UNITS
            && hardware.max_shared_memory_size >= kernels::SHARED_BYTES
            && hardware.max_bindings >= kernels::BINDINGS;
        let wgpu = crate::backend::wgpu_device(device);
        suffices.then(|| Self { device: cube, client, stream: StreamId::current(), wgpu })
    }

    /// `None` where wgpu has no adapter. `cargo xtask matrix` reports that.
    #[cfg(test)]
    pub(super) fn for_tests() -> Option<Self> {
        crate::Backend::Wgpu
            .open()
            .ok()
            .map(|adapter| Self::new(adapter.device()).expect("the adapter lacks something"))
    }

    /// Whether kernels take the form that suits a driver on the CPU. `DECODE_GPU_FORM=1` gives such a driver the form
    /// of a GPU, so that it can be tested without one.
    pub(super) fn is_software(&self) -> bool {
        self.client.properties().identity.physical.is_none()
            && std::env::var_os("DECODE_GPU_FORM").is_none_or(|value| value != "1")
    }

    pub(super) fn client(&self) -> &Client {
        &self.client
    }

    pub(crate) fn is_same_device(&self, other: &Self) -> bool {
        self.device == other.device
    }

    pub(super) fn holds(&self, tensor: &CubeTensor) -> bool {
        tensor.device == self.device
    }

    /// Runs `work` on the stream of the thread that made this. CubeCL gives each thread a stream, and a recording is
    /// ordered only against its own, so a model that moves between threads must keep to one.
    pub(super) fn on_stream<T>(&self, work: impl FnOnce() -> T) -> T {
        self.stream.executes(work)
    }

    /// The bytes of the largest buffer that a kernel can use.
    pub(crate) fn largest_buffer(&self) -> usize {
        decode_cube::largest_buffer(&self.client)
    }

    /// A buffer that will be kept. It takes no more than its size, and goes back to the driver when it is dropped.
    pub(super) fn reserve(&self, what: &'static str, bytes: usize) -> Result<Handle> {
        self.allocate(what, bytes, || self.client.memory_dedicated_allocation((), |()| self.client.empty(bytes)))
    }

    /// A buffer for `numbers` numbers in `f32` that lasts for one step, from Burn's pool.
    pub(super) fn temporary(&self, what: &'static str, numbers: usize) -> Result<Handle> {
        self.allocate(what, 4 * numbers, || self.client.empty(4 * numbers))
    }

    fn allocate(&self, what: &'static str, bytes: usize, empty: impl FnOnce() -> Handle + Send) -> Result<Handle> {
        let limit = self.largest_buffer();
        if bytes > limit {
            return Err(Error::BufferTooLarge { what, bytes, limit });
        }
        // wgpu panics when memory runs out, unless the thread that allocates has asked for the error.
        let allocate = || {
            let scope = self.wgpu.as_ref().map(|device| device.push_error_scope(wgpu::ErrorFilter::OutOfMemory));
            let buffer = empty();
            let refusal = scope.and_then(|scope| burn_cubecl::cubecl::future::block_on(scope.pop()));
            (refusal.is_none() && self.client.check([&buffer]).is_ok()).then_some(buffer)
        };
        if let Some(buffer) = self.client.exclusive(allocate).map_err(Error::device)? {
            return Ok(buffer);
        }
        // The pool would otherwise hand out the page that it failed to get.
        self.client.memory_cleanup().map_err(Error::device)?;
        Err(Error::OutOfMemory { what, bytes })
    }

    /// Writes `bytes` from byte `offset` on.
    pub(super) fn write(&self, buffer: &Handle, offset: usize, bytes: Vec<u8>) {
        let after = buffer.size_in_used() - (offset + bytes.len()) as u64;
        self.client.write(&buffer.clone().offset_start(offset as u64).offset_end(after), Bytes::from_bytes_vec(bytes));
    }

    /// A short list of weights.
    pub(super) fn upload(&self, numbers: &[f32]) -> Result<Handle> {
        let buffer = self.reserve("the weights", size_of_val(numbers))?;
        self.write(&buffer, 0, f32::as_bytes(numbers).to_vec());
        Ok(buffer)
    }

    /// The tensor of a buffer of `f32`.
    pub(super) fn tensor<const D: usize>(&self, buffer: Handle, shape: [usize; D]) -> Result<Tensor<D>> {
        let (client, device) = (self.client.clone(), self.device.clone());
        let tensor = CubeTensor::new_contiguous(client, device, shape.into(), buffer, DType::F32);
        from_cube(tensor).ok_or_else(|| Error::device("Burn cannot take a kernel's result"))
    }

    /// Compiles the kernels that a request may first need in mid-answer, by launching them with nothing to do.
    pub(crate) fn compile_rare_kernels(&self) {
        let [source, target] = [self.client.create_from_slice(&[0; 16]), self.client.empty(16)];
        kernels::rows::copy(&self.client, &source, &target, 0);
        kernels::rows::gather(&self.client, &source, &[0], &target, 0);
        kernels::attention::compile_join(&self.client, &source, &target);
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gpu").field("device", &self.device).finish_non_exhaustive()
    }
}
