//! A step as three kernels, for CubeCL devices.

#[allow(unreachable_pub, reason = "`#[cube]` generates public items")]
mod kernels;
#[allow(unreachable_pub, reason = "`#[cube]` generates public items")]
mod record;

use burn::tensor::{Bool, DType, Device, Int, Tensor};
use burn_cubecl::tensor::CubeTensor;
use decode_cube::groups::{COLUMNS, group_count, group_of, member_of};
use decode_cube::{Format, Logits, Peak, can_scan, cube_count, cube_device, to_cube, words};

use self::kernels::StepLaunch;
pub(super) use self::record::Record;
use self::record::{FINISHED, LENGTH, buffer, read_blocks, record_width, tensor, upload};
use super::block::{Picks, Slots};
use super::{Readback, TensorHeads};
use crate::options::MAX_COUNT;
use crate::{Block, Prior, SelectorOptions};

/// The state of a batch, and the steps that are not yet read.
#[derive(Clone, Debug)]
pub(super) struct FusedRows {
    /// For each row, a word for each group of tokens, with a bit set for each member that is banned.
    bans: Tensor<2, Int>,
    last: Record,
    unread: Vec<Record>,
}

impl FusedRows {
    /// `None` if the kernels cannot run on `device`, or there is no row to run them for.
    pub(super) fn new(options: &SelectorOptions, batch_size: usize, device: &Device) -> Option<Self> {
        let device = device.clone().without_autodiff();
        if batch_size == 0 || !can_scan(&cube_device(&device)?.client()) {
            return None;
        }
        let prior = Prior::default();
        let bans = upload_bans(options, batch_size, &prior, &device);
        Some(Self { bans, last: Record::upload(batch_size, &prior, &device), unread: Vec::new() })
    }

    pub(super) fn start(&mut self, options: &SelectorOptions, prior: &Prior) {
        let (batch_size, device) = (self.batch_size(), self.bans.device());
        self.bans = upload_bans(options, batch_size, prior, &device);
        self.last = Record::upload(batch_size, prior, &device);
    }

    pub(super) fn step(&mut self, options: &SelectorOptions, heads: &TensorHeads, first_token: bool) -> Picks {
        let [batch_size, slots, _] = heads.logits.dims();
        self.last = if slots == 0 { self.last.idle() } else { self.launch(options, heads, first_token) };
        self.unread.push(self.last.clone());
        if slots == 0 {
            Picks::Plain(Slots::empty([batch_size, 0], &self.bans.device()))
        } else {
            Picks::Fused(self.last.clone())
        }
    }

    pub(super) fn drain(&mut self, options: SelectorOptions) -> Readback<Vec<Block>> {
        read_blocks(std::mem::take(&mut self.unread), self.batch_size(), options)
    }

    pub(super) fn finished(&self) -> Tensor<2, Bool> {
        self.last.column(FINISHED).equal_elem(1)
    }

    pub(super) fn lengths(&self) -> Tensor<2, Int> {
        self.last.column(LENGTH)
    }

    fn batch_size(&self) -> usize {
        self.bans.dims()[0]
    }

    /// The heads must have the selector's device, batch size and vocabulary, and a slot or more.
    #[allow(unsafe_code, reason = "a kernel's launch")]
    fn launch(&mut self, options: &SelectorOptions, heads: &TensorHeads, first_token: bool) -> Record {
        let [batch_size, slots, vocab_size] = heads.logits.dims();
        let logits = Floats::new(&heads.logits);
        let threshold = options.loss_threshold.zip(heads.task_loss.as_ref().map(Floats::new));
        // Without a threshold no loss is read, but the kernel needs some buffer.
        let losses = threshold.as_ref().map_or(&logits, |(_, losses)| losses);
        let step = || {
            StepLaunch::new(
                batch_size,
                slots,
                self.last.slots,
                options.end_token,
                options.max_tokens.min(MAX_COUNT) as u32,
                options.no_repeat.into(),
                threshold.as_ref().map_or(0, |(threshold, _)| threshold.to_bits()),
                if threshold.is_some() { first_token.into() } else { slots },
            )
        };

        let (last_bans, last_record) = (buffer(&self.bans), buffer(&self.last.words));
        let (client, groups) = (&last_bans.client, group_count(vocab_size));
        let matrix = |width: usize| {
            let handle = client.empty(batch_size * width * size_of::<i32>());
            let shape = [batch_size, width].into();
            CubeTensor::new_contiguous(client.clone(), last_bans.device.clone(), shape, handle, DType::I32)
        };
        let (bans, record) = (matrix(groups), matrix(record_width(slots)));
        let peaks = client.empty(batch_size * slots * groups * Peak::BYTES);

        // SAFETY: The kernels index the heads by their own shape and strides, and the other buffers by the sizes with
        // which they were made, here or in the step before. `TensorHeads` has checked the shape of the losses.
        unsafe {
            let (count, dim) = cube_count(client, batch_size * slots * groups);
            kernels::scan_heads::launch_unchecked(
                client,
                count,
                dim,
                logits.argument(),
                words(&last_bans.handle),
                words(&bans.handle),
                words(&peaks),
                step(),
            );
            let (count, dim) = cube_count(client, batch_size * COLUMNS);
            kernels::fill_rows::launch_unchecked(
                client,
                count,
                dim,
                logits.argument(),
                losses.argument(),
                words(&last_record.handle),
                words(&record.handle),
                words(&bans.handle),
                words(&peaks),
                step(),
            );
            if batch_size > 1 {
                let (count, dim) = cube_count(client, COLUMNS);
                kernels::finish_short_rows::launch_unchecked(
                    client,
                    count,
                    dim,
                    words(&record.handle),
                    batch_size,
                    slots,
                );
            }
        }
        self.bans = tensor(bans);
        Record { words: tensor(record), slots }
    }
}

/// Logits or losses in a type that the kernels read.
struct Floats {
    tensor: CubeTensor,
    format: Format,
}

impl Floats {
    fn new<const D: usize>(tensor: &Tensor<D>) -> Self {
        let (tensor, format) = match (tensor.clone().without_autodiff(), Format::of(tensor.dtype())) {
            (tensor, Some(format)) => (tensor, format),
            (tensor, None) => (tensor.dequantize().cast(DType::F32), Format::F32),
        };
        Self { tensor: to_cube(&tensor).expect("it is on the selector's device, whose tensors have buffers"), format }
    }

    fn argument(&self) -> decode_cube::LogitsLaunch {
        // Plus infinity is never picked.
        Logits::argument(&self.tensor, self.format, f32::MAX)
    }
}

fn upload_bans(options: &SelectorOptions, batch_size: usize, prior: &Prior, device: &Device) -> Tensor<2, Int> {
    let groups = group_count(options.vocab_size);
    let mut bans = vec![0; batch_size * groups];
    for (row, words) in bans.chunks_mut(groups).enumerate() {
        for token in options.banned(prior.tokens_of(row)) {
            words[group_of(token as usize)] |= 1 << member_of(token as usize);
        }
    }
    upload(bans, [batch_size, groups], device)
}
