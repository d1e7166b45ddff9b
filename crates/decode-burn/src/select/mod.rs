//! Each row's best tokens, its softmax and a draw from it, found on a CubeCL device.

mod jobs;
#[allow(unreachable_pub, reason = "`#[cube]` generates public items")]
mod kernels;
#[allow(unreachable_pub, reason = "`#[cube]` generates public items")]
mod shortlist;
mod weigh;

use burn::tensor::{Tensor, TensorData};
use burn_cubecl::CubeDevice;
use burn_cubecl::cubecl::bytes::Bytes;
use burn_cubecl::cubecl::prelude::CubeElement;
use burn_cubecl::cubecl::server::Handle;
use burn_cubecl::tensor::CubeTensor;
use decode_core::{BestLogits, RowQuery};
use decode_cube::groups::{COLUMNS, group_count};
use decode_cube::{Format, Logits, Peak, can_scan, cube_count, largest_buffer, to_cube, words};

use self::jobs::Jobs;
use crate::{Error, Result};

const WORD: usize = size_of::<u32>();

/// Logits that the kernels can read.
#[derive(Debug)]
pub(crate) struct Selection {
    logits: CubeTensor,
    format: Format,
}

/// The last table of jobs, and its copy on a device. Most steps ask what the one before did.
#[derive(Debug, Default)]
pub(crate) struct LastTable(Option<(Vec<u32>, CubeDevice, Handle)>);

impl LastTable {
    /// The buffer of `table` on the device of `logits`.
    fn upload(&mut self, table: Vec<u32>, logits: &CubeTensor) -> Handle {
        if let Some((last, device, handle)) = &self.0
            && *last == table
            && *device == logits.device
        {
            return handle.clone();
        }
        let handle = logits.client.create_from_slice(u32::as_bytes(&table));
        self.0 = Some((table, logits.device.clone(), handle.clone()));
        handle
    }
}

impl Selection {
    /// `None` if the kernels cannot read `logits`.
    pub(crate) fn new(logits: &Tensor<2>) -> Option<Self> {
        let logits = to_cube(logits)?;
        let format = Format::of(logits.dtype)?;
        let fits = logits.handle.size_in_used() <= largest_buffer(&logits.client) as u64;
        (fits && can_scan(&logits.client) && logits.meta.num_elements() > 0).then_some(Self { logits, format })
    }

    /// Whether the kernels can make so long a list.
    pub(crate) fn can_list(&self, count: usize) -> bool {
        count.min(self.vocab_size()) <= shortlist::MAX_COUNT
    }

    /// Answers queries that are not too long, about rows that exist. Returns the bytes read too.
    pub(crate) fn best(&self, queries: &[&RowQuery<'_>], last: &mut LastTable) -> Result<(Vec<BestLogits>, usize)> {
        let (mut best, mut bytes_read) = (Vec::with_capacity(queries.len()), 0);
        for queries in queries.chunks(self.queries_per_launch(queries)) {
            let jobs = Jobs::new(queries, self.vocab_size());
            let answers = self.launch(&jobs, &last.upload(jobs.table(), &self.logits));
            let bytes = self.logits.client.read_one(answers).map_err(Error::device)?;
            let answers = u32::from_bytes(&bytes);
            best.extend(queries.iter().enumerate().map(|(index, query)| jobs.answer(index, query.count, answers)));
            bytes_read += bytes.len();
        }
        Ok((best, bytes_read))
    }

    /// As many as keep each buffer within the adapter's limit. With 128 MB, that is 1,100 rows of 151,936, or 220 if some
    /// are weighed.
    fn queries_per_launch(&self, queries: &[&RowQuery<'_>]) -> usize {
        // A query makes at most two jobs, and a job's peaks take more than its mask.
        let job_bytes = group_count(self.vocab_size()) * Peak::BYTES + jobs::answer_words(shortlist::MAX_COUNT) * WORD;
        let weighings = queries.iter().filter_map(|query| query.weighing());
        let weighed_bytes = weighings.map(|weighing| weigh::most_words(weighing, self.vocab_size()) * WORD).max();
        (largest_buffer(&self.logits.client) / (2 * job_bytes).max(weighed_bytes.unwrap_or(0))).max(1)
    }

    /// Copies a row to the host with no kernel, unless its logits lie apart.
    pub(crate) fn read_row(&self, row: usize) -> Option<Result<TensorData>> {
        let CubeTensor { client, handle, meta, dtype, .. } = &self.logits;
        if meta.strides()[1] != 1 && self.vocab_size() > 1 {
            return None;
        }
        let (start, length) = (row * meta.strides()[0] * dtype.size(), self.vocab_size() * dtype.size());
        // A copy begins at a whole word.
        let skipped = start % WORD;
        let after = handle.size_in_used() - (start + length) as u64;
        let bytes = client.read_one(handle.clone().offset_start((start - skipped) as u64).offset_end(after));
        let row = |bytes: Bytes| TensorData::from_bytes_vec(bytes[skipped..].to_vec(), [self.vocab_size()], *dtype);
        Some(bytes.map(row).map_err(Error::device))
    }

    fn vocab_size(&self) -> usize {
        self.logits.meta.shape()[1]
    }

    #[allow(unsafe_code, reason = "a kernel's launch")]
    fn launch(&self, jobs: &Jobs<'_>, table_buffer: &Handle) -> Handle {
        let (client, groups) = (&self.logits.client, jobs.len() * group_count(self.vocab_size()));
        let (peaks, answers) = (client.empty(groups * Peak::BYTES), client.empty(jobs.total_words() * WORD));
        let logits = || Logits::argument(&self.logits, self.format, f32::INFINITY);

        let (count, dim) = cube_count(client, groups);
        // SAFETY: Each job's row exists and its mask is as long as a row, and there is a peak for each of its groups.
        unsafe {
            kernels::scan_groups::launch_unchecked(
                client,
                count,
                dim,
                logits(),
                words(table_buffer),
                words(&peaks),
                jobs.len(),
            );
        }
        let (count, dim) = cube_count(client, jobs.len() * COLUMNS);
        let (table, peaks) = (words(table_buffer), words(&peaks));
        // SAFETY: As above. No job's count is above the shortlist's limit, and `answers` has room for each.
        unsafe {
            kernels::list_best::launch_unchecked(
                client,
                count,
                dim,
                logits(),
                table,
                peaks,
                words(&answers),
                jobs.len(),
            );
        }
        jobs.weighings().launch(self, table_buffer, &answers);
        answers
    }
}
