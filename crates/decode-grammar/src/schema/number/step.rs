//! `multipleOf`, in exact decimal arithmetic.

use llguidance::derivre::RegexAst;

use super::decimal::Decimal;
use super::range::Range;

/// The lexer keeps a state for each remainder at each digit, and may have to visit them all for one token.
pub(super) const MAX_MODULUS: u128 = 20_000;

/// Where only the range of doubles bounds a number, a remainder is soon shown to lead to a multiple.
const MAX_OPEN_ENDED_MODULUS: u128 = 1 << 16;

/// derivre works out a remainder in 32 bits, which leaves room for this many decimals.
const MAX_DECIMALS: i32 = 8;

/// The most multiples to list one by one, where remainders will not do.
pub(super) const MAX_LISTED: i128 = 10_000;

/// A positive decimal, as 2^`twos` * 5^`fives` * `rest`. That makes a common multiple a matter of maxima.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Step {
    twos: i32,
    fives: i32,
    /// It stays at `u128::MAX` once it has overflowed. No number that we compare has so many digits.
    rest: u128,
}

impl Step {
    pub(super) const ONE: Self = Self { twos: 0, fives: 0, rest: 1 };

    /// The size of `number`, unless that is 0.
    pub(super) fn new(number: &Decimal) -> Option<Self> {
        let exponent = number.last_exponent();
        let rest = number.shifted(-exponent).ceiling()?.unsigned_abs();
        if rest == 0 {
            return None;
        }
        let mut step = Self { twos: exponent, fives: exponent, rest };
        while step.rest.is_multiple_of(2) {
            (step.rest, step.twos) = (step.rest / 2, step.twos + 1);
        }
        while step.rest.is_multiple_of(5) {
            (step.rest, step.fives) = (step.rest / 5, step.fives + 1);
        }
        Some(step)
    }

    /// The least common multiple.
    pub(super) fn and(self, other: Self) -> Self {
        let (mut divisor, mut remainder) = (self.rest, other.rest);
        while remainder != 0 {
            (divisor, remainder) = (remainder, divisor % remainder);
        }
        let rest = (self.rest / divisor).saturating_mul(other.rest);
        Self { twos: self.twos.max(other.twos), fives: self.fives.max(other.fives), rest }
    }

    pub(super) fn divides(self, number: &Decimal) -> bool {
        Self::new(number).is_none_or(|size| {
            self.twos <= size.twos && self.fives <= size.fives && size.rest.is_multiple_of(self.rest)
        })
    }

    /// The step is `modulus() * 10^exponent()`.
    pub(super) fn exponent(self) -> i32 {
        self.twos.min(self.fives)
    }

    fn modulus(self) -> u128 {
        let power = |base: u128, exponent: i32| base.saturating_pow((exponent - self.exponent()) as u32);
        self.rest.saturating_mul(power(2, self.twos)).saturating_mul(power(5, self.fives))
    }

    /// How to write the multiples in `range`, if there is a way.
    pub(super) fn multiples(self, range: &Range) -> Option<Multiples> {
        let zero = Decimal::integer(0);
        let is_open_ended = range.greatest.as_ref().is_none_or(|greatest| *greatest <= zero)
            && range.least.as_ref().is_none_or(|least| *least >= zero);
        let max_modulus = if is_open_ended { MAX_OPEN_ENDED_MODULUS } else { MAX_MODULUS };
        let by_remainder = |step: Self| {
            let (modulus, exponent) = (step.modulus(), step.exponent());
            let is_possible = modulus == 1 || (modulus <= max_modulus && exponent >= -MAX_DECIMALS);
            is_possible.then_some(Multiples::ByRemainder { modulus: modulus as u32, exponent })
        };
        let coarser = self.and(Self { twos: -MAX_DECIMALS, fives: -MAX_DECIMALS, rest: 1 });
        by_remainder(self).or_else(|| self.listed(range)).or_else(|| by_remainder(coarser))
    }

    fn listed(self, range: &Range) -> Option<Multiples> {
        let (modulus, exponent) = (i128::try_from(self.modulus()).ok()?, self.exponent());
        let first_factor = |least: &Decimal| Some(-(-least.shifted(-exponent).ceiling()?).div_euclid(modulus));
        let first = first_factor(range.least.as_ref()?)?;
        let last = -first_factor(&range.greatest.as_ref()?.negated())?;
        (last.checked_sub(first)? < MAX_LISTED).then_some(Multiples::Listed { first, last, modulus, exponent })
    }
}

/// The multiples of `modulus * 10^exponent`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Multiples {
    ByRemainder {
        modulus: u32,
        exponent: i32,
    },
    /// From `first` times the step to `last` times.
    Listed {
        first: i128,
        last: i128,
        modulus: i128,
        exponent: i32,
    },
}

impl Multiples {
    /// The multiples among `numbers`.
    pub(super) fn among(self, numbers: RegexAst) -> RegexAst {
        let regex = |source: &str| RegexAst::Regex(source.into());
        let unsigned = match self {
            Self::Listed { first, last, modulus, exponent } => {
                let text = |factor| RegexAst::Literal(Decimal::integer(factor * modulus).shifted(exponent).to_string());
                return RegexAst::Or((first..=last).map(text).collect());
            }
            Self::ByRemainder { modulus: 1, exponent: exponent @ ..0 } => {
                regex(&format!(r"[0-9]+(\.[0-9]{{1,{}}})?", -exponent))
            }
            Self::ByRemainder { modulus, exponent: exponent @ ..0 } => {
                RegexAst::MultipleOf(modulus, exponent.unsigned_abs())
            }
            Self::ByRemainder { modulus, exponent } => {
                let leading = if modulus == 1 { regex("[0-9]+") } else { RegexAst::MultipleOf(modulus, 0) };
                RegexAst::Or(vec![regex("0"), RegexAst::Concat(vec![leading, regex(&format!("0{{{exponent}}}"))])])
            }
        };
        RegexAst::And(vec![numbers, RegexAst::Concat(vec![regex("-?"), unsigned])])
    }
}
