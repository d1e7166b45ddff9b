//! Exact decimals of any size, which is what a number in JSON is.

use std::cmp::Ordering;
use std::fmt;

/// Up to here every integer is a double.
pub(super) const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Decimal {
    is_negative: bool,
    /// With no leading zero, unless it is "0".
    pub(super) whole: String,
    /// With no trailing zero.
    pub(super) fraction: String,
}

impl Decimal {
    /// From text such as "-012.50".
    fn parse(text: &str) -> Self {
        let digits = text.trim_start_matches('-');
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let is_negative = text.starts_with('-') && !(whole.is_empty() && fraction.is_empty());
        Self { is_negative, whole: if whole.is_empty() { "0" } else { whole }.into(), fraction: fraction.into() }
    }

    pub(super) fn integer(value: impl fmt::Display) -> Self {
        Self::parse(&value.to_string())
    }

    /// The shortest digits that read as `value`, but the exact ones for a double that is also a 64-bit integer.
    pub(super) fn double(value: f64) -> Self {
        if (EXACT_INTEGERS..=u64::MAX as f64).contains(&value.abs()) {
            return Self::integer(value as i128);
        }
        Self::parse(&value.to_string())
    }

    pub(super) fn is_negative(&self) -> bool {
        self.is_negative
    }

    pub(super) fn is_zero(&self) -> bool {
        self.whole == "0" && self.fraction.is_empty()
    }

    pub(super) fn negated(&self) -> Self {
        Self { is_negative: !self.is_negative && !self.is_zero(), ..self.clone() }
    }

    /// This number times 10^`places`.
    pub(super) fn shifted(&self, places: i32) -> Self {
        let zeros = "0".repeat(places.unsigned_abs() as usize);
        let digits = format!("{zeros}{}{}{zeros}", self.whole, self.fraction);
        let (whole, fraction) =
            digits.split_at((zeros.len() + self.whole.len()).saturating_add_signed(places as isize));
        Self::parse(&format!("{}{whole}.{fraction}", if self.is_negative { "-" } else { "" }))
    }

    /// The power of ten of the first digit that is not 0.
    pub(super) fn exponent(&self) -> i32 {
        match self.whole.as_str() {
            "0" => -1 - self.fraction.bytes().take_while(|&digit| digit == b'0').count() as i32,
            whole => whole.len() as i32 - 1,
        }
    }

    /// The power of ten of the last digit that is not 0.
    pub(super) fn last_exponent(&self) -> i32 {
        match self.fraction.len() {
            0 => self.whole.bytes().rev().take_while(|&digit| digit == b'0').count() as i32,
            places => -(places as i32),
        }
    }

    /// The least integer that is not below this number, if it fits.
    pub(super) fn ceiling(&self) -> Option<i128> {
        let whole: i128 = self.whole.parse().ok()?;
        if self.is_negative { Some(-whole) } else { whole.checked_add(i128::from(!self.fraction.is_empty())) }
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_size =
            (self.whole.len(), &self.whole, &self.fraction).cmp(&(other.whole.len(), &other.whole, &other.fraction));
        other.is_negative.cmp(&self.is_negative).then(if self.is_negative { by_size.reverse() } else { by_size })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, point) = (if self.is_negative { "-" } else { "" }, if self.fraction.is_empty() { "" } else { "." });
        write!(f, "{sign}{}{point}{}", self.whole, self.fraction)
    }
}
