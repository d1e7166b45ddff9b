//! Each row's best tokens and softmax from a tensor, against a full sort and a sum in `f64`.

use burn::tensor::{DType, Device, Tensor, TensorData};
use decode_burn::TensorRows;
use decode_core::{BestLogits, Error, Rng, RowQuery, Rows, TokenId, TokenMask};
use half::{bf16, f16};

pub(super) const KINDS: usize = 12;

/// A row of one of the kinds that are hard to rank or to sum.
fn row(kind: usize, vocab_size: usize, rng: &mut Rng) -> Vec<f32> {
    const SPECIAL: [f32; 4] = [f32::NAN, -f32::NAN, f32::NEG_INFINITY, f32::INFINITY];
    let logit = |token: usize| {
        let draw = rng.next_u64() as usize;
        let (level, smooth) = ((draw % 7) as f32 - 3.0, (draw % 100_000) as f32 / 5000.0 - 10.0);
        match kind % KINDS {
            0 => smooth,
            1 => level,
            2 => [0.0, -0.0][draw % 2],
            3 => SPECIAL.get(draw % 40).copied().unwrap_or(smooth),
            4 => SPECIAL[draw % 3],
            5 if draw.is_multiple_of(vocab_size.div_ceil(5)) => level,
            5 => SPECIAL[draw % 3],
            6 => token as f32 / 4096.0,
            7 => [f32::MIN, f32::MAX, -1e30, 1e4, level][draw % 5],
            // Subnormal numbers of both signs, in `f32` and in `f16`.
            8 => f32::from_bits(draw as u32 & 0x8000_00ff),
            9 => level * 6e-8,
            // The kernels split a row by these remainders, so here the best tokens are crowded together.
            10 => (token % 256) as f32 + smooth / 100.0,
            _ => (token % 256) as f32 / 100.0 + (token / 8192) as f32 * 3.0,
        }
    };
    (0..vocab_size).map(logit).collect()
}

pub(super) fn random_mask(vocab_size: usize, one_in: u64, rng: &mut Rng) -> TokenMask {
    let mut mask = TokenMask::new(vocab_size);
    for token in 0..vocab_size as TokenId {
        mask.set(token, rng.next_u64().is_multiple_of(one_in));
    }
    mask
}

/// What is known about a row: every token that can be picked, best first, and the logarithm of their total weight.
struct Oracle {
    ranking: Vec<(TokenId, f32)>,
    log_sum: f64,
}

impl Oracle {
    fn new(row: &[f32]) -> Self {
        let mut ranking: Vec<_> = (0..).zip(row.iter().copied()).filter(|entry| entry.1 > f32::NEG_INFINITY).collect();
        ranking.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap()); // Stable: the lower id wins a tie.
        let weight = |&(_, logit): &(TokenId, f32)| match ranking[0].1 {
            max if max == logit => 1.0,
            max => (f64::from(logit) - f64::from(max)).exp(),
        };
        Self { log_sum: ranking.iter().map(weight).sum::<f64>().ln(), ranking }
    }

    fn check(&self, query: &RowQuery<'_>, best: &BestLogits, context: &str) {
        let context = format!("{context}, row {}, count {}, masked {}", query.row, query.count, query.mask().is_some());
        let bits = |&(token, logit): &(TokenId, f32)| (token, logit.to_bits());
        let allowed = self.ranking.iter().filter(|&&(token, _)| query.mask().is_none_or(|mask| mask.allows(token)));
        let expected: Vec<_> = allowed.take(query.count).map(bits).collect();
        assert_eq!(best.tokens().iter().map(bits).collect::<Vec<_>>(), expected, "{context}");
        match self.ranking.first() {
            Some(&(_, max)) => {
                let log_sum = -f64::from(best.softmax().of(max));
                assert!((log_sum - self.log_sum).abs() <= 1e-5, "{context}: {log_sum}, not {}", self.log_sum);
            }
            None => assert_eq!(best.softmax().log_sum_exp(), f32::NEG_INFINITY, "{context}"),
        }
    }
}

/// Asks about each row with and without masks, all in one batch, and then reads it whole.
fn check(logits: Tensor<2>, values: &[Vec<f32>], counts: &[usize], context: &str) {
    let (vocab_size, mut rng) = (values[0].len(), Rng::new(5));
    let masks = [
        random_mask(vocab_size, 2, &mut rng),
        random_mask(vocab_size + 70, vocab_size.div_ceil(20) as u64, &mut rng),
        random_mask(vocab_size / 2, 1, &mut rng),
        TokenMask::new(vocab_size),
    ];
    let mut queries = Vec::new();
    for (turn, &count) in counts.iter().enumerate() {
        for row in (0..values.len()).rev() {
            queries.push(RowQuery::new(row, count).masked(&masks[(row + turn) % masks.len()]));
            // The first row is asked about only through masks.
            queries.extend((row > 0 || values.len() == 1).then(|| RowQuery::new(row, count)));
        }
    }

    let (mut rows, context) = (TensorRows::new(logits), format!("{context}, {vocab_size} tokens"));
    let answers = rows.best(&queries).unwrap();
    assert_eq!(answers.len(), queries.len());
    let oracles: Vec<_> = values.iter().map(|row| Oracle::new(row)).collect();
    for (query, best) in queries.iter().zip(&answers) {
        assert_eq!(best.vocab_size(), vocab_size);
        oracles[query.row].check(query, best, &context);
    }
    for (index, expected) in values.iter().enumerate() {
        let actual = rows.row(index).unwrap();
        let same = actual.iter().zip(expected).all(|(a, b)| a == b || a.is_nan() && b.is_nan());
        assert!(same && actual.len() == vocab_size, "{context}, row {index}");
    }
}

pub(super) fn upload(values: &[Vec<f32>], device: &Device, dtype: DType) -> Tensor<2> {
    Tensor::from_data(TensorData::new(values.concat(), [values.len(), values[0].len()]), (device, dtype))
}

pub(super) fn rows_of(kinds: impl IntoIterator<Item = usize>, vocab_size: usize) -> Vec<Vec<f32>> {
    let mut rng = Rng::new(vocab_size as u64);
    kinds.into_iter().map(|kind| row(kind, vocab_size, &mut rng)).collect()
}

pub(crate) fn lists_agree_with_a_sort(device: &Device) {
    for vocab_size in [1, 2, 31, 255, 256, 257, 1000, 8191, 8193, 20_011] {
        let values = rows_of(0..KINDS, vocab_size);
        for counts in [&[0, 1][..], &[2, 64], &[256, 257, usize::MAX]] {
            check(upload(&values, device, DType::F32), &values, counts, "f32");
        }
    }
}

pub(crate) fn lists_of_the_widest_rows_agree_with_a_sort(device: &Device) {
    for (vocab_size, kinds, count) in [(151_936, [3, 0, 1, 5], 40), (262_144, [2, 6, 10, 11], 256)] {
        let values = rows_of(kinds, vocab_size);
        check(upload(&values, device, DType::F32), &values, &[count], "f32");
    }
}

pub(crate) fn lists_of_half_precision_agree_with_a_sort(device: &Device) {
    type Rounding = fn(f32) -> f32;
    let roundings: [(DType, Rounding); 2] =
        [(DType::F16, |logit| f16::from_f32(logit).to_f32()), (DType::BF16, |logit| bf16::from_f32(logit).to_f32())];
    // The kernels read both types on any device, even one that has no arithmetic for them.
    let has_kernels = TensorRows::new(Tensor::zeros([1, 1], device)).is_on_device();
    for (dtype, round) in roundings.into_iter().filter(|&(dtype, _)| has_kernels || device.supports_dtype(dtype)) {
        // With an odd width, every other row starts in the middle of a word.
        for vocab_size in [1, 33, 1000, 9001] {
            let mut values = rows_of(0..=KINDS, vocab_size);
            values.iter_mut().flatten().for_each(|logit| *logit = round(*logit));
            check(upload(&values, device, dtype), &values, &[50], dtype.name());
        }
    }
}

pub(crate) fn lists_follow_the_strides_of_a_view(device: &Device) {
    let values = rows_of([0, 1, 3, 6], 512);
    let columns: Vec<Vec<_>> = (0..512).map(|token| values.iter().map(|row| row[token]).collect()).collect();
    check(upload(&columns, device, DType::F32).transpose(), &values, &[9], "transposed");

    let inner: Vec<_> = values[1..3].iter().map(|row| row[128..384].to_vec()).collect();
    check(upload(&values, device, DType::F32).slice([1..3, 128..384]), &inner, &[9], "sliced");

    let repeated = vec![values[0].clone(); 3];
    check(upload(&values[..1], device, DType::F32).expand([3, 512]), &repeated, &[9], "expanded");
}

pub(crate) fn lists_of_missing_rows_are_errors(device: &Device) {
    let best = |rows: &mut TensorRows, row| RowQuery::new(row, 1).ask(rows).map(|best| best.tokens().to_vec());
    let mut rows = TensorRows::new(Tensor::from_floats([[1.0, 2.0]], device));
    assert!(matches!(best(&mut rows, 1), Err(Error::RowCount { expected: 2, actual: 1 })));
    assert!(matches!(rows.row(usize::MAX), Err(Error::RowCount { .. })));
    assert_eq!(rows.best(&[]).unwrap(), []);
    assert_eq!(rows.bytes_read(), 0);
    assert_eq!(best(&mut rows, 0).unwrap(), [(1, 2.0)]);

    rows.reset(Tensor::from_floats([[5.0, 4.0, 3.0]], device));
    assert_eq!(best(&mut rows, 0).unwrap(), [(0, 5.0)]);
    assert_eq!(rows.row(0).unwrap(), [5.0, 4.0, 3.0]);
    rows.reset(Tensor::empty([2, 0], device));
    assert_eq!(best(&mut rows, 1).unwrap(), []);
    rows.reset(None);
    assert!(matches!(best(&mut rows, 0), Err(Error::RowCount { expected: 1, actual: 0 })));
    rows.wait().unwrap();
}
