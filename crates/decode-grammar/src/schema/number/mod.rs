//! Numbers. What we write is within its bounds both as an exact decimal and once it is read as a double.

mod decimal;
mod range;
mod step;

use llguidance::derivre::RegexAst;
use serde_json::{Map, Number, Value};

use self::decimal::{Decimal, EXACT_INTEGERS};
use self::range::{Notation, Range};
use self::step::{MAX_LISTED, MAX_MODULUS, Multiples, Step};

/// A range with a bound beyond these sizes also allows exponents, as its numbers would take many tokens without.
const PLAIN_SIZES: std::ops::Range<f64> = 1e-18..1e19;

/// The range of `u64` and `i64` together. JSON's other integers are read as doubles.
const READ_EXACTLY: std::ops::RangeInclusive<f64> = i64::MIN as f64..=u64::MAX as f64;

pub(super) fn is_whole(number: &Number) -> bool {
    number.as_f64().is_some_and(|value| value.fract() == 0.0)
}

/// Whether `value` has an integer that readers of JSON may round, or that may have been rounded already.
pub(super) fn would_be_rounded(value: &Value) -> bool {
    match value {
        Value::Number(number) => match number.as_i128() {
            Some(whole) => whole.unsigned_abs() > EXACT_INTEGERS as u128,
            None => matches!(Written::from(number), Written::Huge(_)),
        },
        Value::Array(items) => items.iter().any(would_be_rounded),
        Value::Object(entries) => entries.values().any(would_be_rounded),
        _ => false,
    }
}

/// How a `const` is written.
pub(super) fn text(number: &Number) -> String {
    Written::from(number).decimal().to_string()
}

pub(super) fn step_advice() -> String {
    format!(
        "has digits that come to over {MAX_MODULUS}, so it needs bounds with at most {MAX_LISTED} multiples between"
    )
}

/// A number of the schema.
#[derive(Clone, Copy)]
enum Written {
    Whole(i128),
    Fraction(f64),
    /// The nearest double to what may have been an exact integer, such as `u128::MAX`.
    Huge(f64),
}

impl Written {
    fn from(number: &Number) -> Self {
        let value = number.as_f64().unwrap_or_default();
        match number.as_i128() {
            Some(whole) => Self::Whole(whole),
            None if value.fract() != 0.0 => Self::Fraction(value),
            None if *READ_EXACTLY.start() < value && value < *READ_EXACTLY.end() => Self::Whole(value as i128),
            None => Self::Huge(value),
        }
    }

    fn negated(self) -> Self {
        match self {
            Self::Whole(value) => Self::Whole(-value),
            Self::Fraction(value) => Self::Fraction(-value),
            Self::Huge(value) => Self::Huge(-value),
        }
    }

    fn double(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Fraction(value) | Self::Huge(value) => value,
        }
    }

    fn decimal(self) -> Decimal {
        match self {
            Self::Whole(value) => Decimal::integer(value),
            Self::Fraction(value) | Self::Huge(value) => Decimal::double(value),
        }
    }
}

/// A lower bound. An upper bound is kept as the lower bound of the negated number.
#[derive(Clone, Copy)]
struct Floor {
    value: Written,
    is_exclusive: bool,
}

impl Floor {
    fn least_integer(self) -> Decimal {
        match self.value {
            Written::Whole(value) => Decimal::integer(value + i128::from(self.is_exclusive)),
            Written::Fraction(value) => Decimal::integer(value.ceil() as i128),
            Written::Huge(_) => self.least_double(),
        }
    }

    /// Stopping at a double keeps out 0.99999999999999999, which is below 1 and reads as 1.
    fn least_double(self) -> Decimal {
        let nearest = self.value.double();
        let is_outside = match self.value {
            Written::Whole(value) => (nearest as i128) < value + i128::from(self.is_exclusive),
            Written::Fraction(_) => self.is_exclusive,
            Written::Huge(_) => true,
        };
        match if is_outside { nearest.next_up() } else { nearest } {
            f64::INFINITY => Decimal::integer(1).shifted(f64::MAX_10_EXP + 1),
            least => Decimal::double(least),
        }
    }
}

/// What the keywords for numbers ask.
#[derive(Clone, Default)]
pub(super) struct Numbers {
    lower: Vec<Floor>,
    negated_upper: Vec<Floor>,
    /// The ranges that formats such as `uint8` stand for.
    formats: Vec<(i128, u128)>,
    step: Option<Step>,
}

impl Numbers {
    /// Takes in one of `keywords`, or says what is wrong with it.
    pub(super) fn read(&mut self, keyword: &str, keywords: &Map<String, Value>) -> Result<(), &'static str> {
        let is_exclusive = keyword.starts_with("exclusive");
        let is_lower = keyword.ends_with("inimum");
        let value = match &keywords[keyword] {
            // In draft 4, the exclusive keywords are switches for the others.
            Value::Bool(is_on) if is_exclusive => match keywords.get(if is_lower { "minimum" } else { "maximum" }) {
                Some(value) if *is_on => value,
                _ => return Ok(()),
            },
            value => value,
        };
        let value = Written::from(value.as_number().ok_or("must be a number")?);
        if keyword == "multipleOf" {
            self.step = Some(Step::new(&value.decimal()).ok_or("must not be 0")?);
        } else if is_lower {
            self.lower.push(Floor { value, is_exclusive });
        } else {
            self.negated_upper.push(Floor { value: value.negated(), is_exclusive });
        }
        Ok(())
    }

    /// OpenAPI and schemars give an integer's type as a format. Any other says nothing about a number.
    pub(super) fn read_format(&mut self, format: &str) {
        let is_unsigned = format.starts_with('u');
        let bits = format.strip_prefix(if is_unsigned { "uint" } else { "int" }).and_then(|bits| bits.parse().ok());
        if let Some(bits @ (8 | 16 | 32 | 64 | 128)) = bits {
            let unused: u32 = 128 - bits;
            let signed = (i128::MIN >> unused, (i128::MAX >> unused) as u128);
            self.formats.push(if is_unsigned { (0, u128::MAX >> unused) } else { signed });
        }
    }

    pub(super) fn and(mut self, other: &Self) -> Self {
        self.lower.extend(&other.lower);
        self.negated_upper.extend(&other.negated_upper);
        self.formats.extend(&other.formats);
        self.step = self.step.into_iter().chain(other.step).reduce(Step::and);
        self
    }

    pub(super) fn has_step(&self) -> bool {
        self.step.is_some()
    }

    /// The range by the keywords alone: a validator may take a format for an annotation.
    fn range(&self, least: fn(Floor) -> Decimal) -> Range {
        let tightest = |floors: &[Floor]| floors.iter().copied().map(least).max();
        Range { least: tightest(&self.lower), greatest: tightest(&self.negated_upper).as_ref().map(Decimal::negated) }
    }

    fn range_with_formats(&self, least: fn(Floor) -> Decimal) -> Range {
        let range = self.range(least);
        Range {
            least: self.formats.iter().map(|&(min, _)| Decimal::integer(min)).chain(range.least).max(),
            greatest: self.formats.iter().map(|&(_, max)| Decimal::integer(max)).chain(range.greatest).min(),
        }
    }

    pub(super) fn contains(&self, number: &Number) -> bool {
        let value = Written::from(number).decimal();
        let range = self.range(if is_whole(number) { Floor::least_integer } else { Floor::least_double });
        range.contains(&value) && self.step.is_none_or(|step| step.divides(&value))
    }

    /// Whether the bounds leave any number.
    pub(super) fn has_room(&self, has_fractions: bool) -> bool {
        !self.range(Floor::least_integer).is_empty() || (has_fractions && !self.range(Floor::least_double).is_empty())
    }

    /// How to write the numbers. If `multipleOf` cannot be enforced, the error is how to write them without it.
    pub(super) fn plan(&self, has_fractions: bool) -> Result<Plan, Box<Plan>> {
        let plain = self.plan_without_step(has_fractions);
        let Some(step) = self.step.map(|step| if has_fractions { step } else { step.and(Step::ONE) }) else {
            return Ok(plain);
        };
        let (notation, range) = match step.exponent() {
            0.. => (Notation::Integer, self.range_with_formats(Floor::least_integer)),
            _ => (Notation::Decimal, self.range_with_formats(Floor::least_double)),
        };
        match step.multiples(&range) {
            Some(multiples) => Ok(Plan { ranges: vec![(notation, range)], multiples: Some(multiples), ..plain }),
            None => Err(Box::new(plain)),
        }
    }

    fn plan_without_step(&self, has_fractions: bool) -> Plan {
        let mut ranges = vec![(Notation::Integer, self.range_with_formats(Floor::least_integer))];
        if has_fractions {
            let doubles = self.range_with_formats(Floor::least_double);
            let mut sizes = self.lower.iter().chain(&self.negated_upper).map(|floor| floor.value.double().abs());
            if sizes.any(|size| size != 0.0 && !PLAIN_SIZES.contains(&size)) {
                ranges.push((Notation::Scientific, doubles.clone()));
            }
            ranges.push((Notation::Decimal, doubles));
        }
        // "-0" is valid wherever 0 is. It is kept to where llguidance has it, so that a seed gives the same tokens.
        let allows_minus_zero = match (self.lower.is_empty(), self.negated_upper.is_empty()) {
            (true, true) => true,
            (false, false) => !has_fractions,
            _ => false,
        } && ranges[0].1.least.as_ref().is_none_or(Decimal::is_negative);
        Plan { ranges, multiples: None, allows_minus_zero }
    }
}

/// A set of numbers' texts. Equal plans share a lexeme.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Plan {
    ranges: Vec<(Notation, Range)>,
    multiples: Option<Multiples>,
    allows_minus_zero: bool,
}

impl Plan {
    pub(super) fn ast(&self) -> RegexAst {
        let is_free = |(notation, range): &(Notation, Range)| {
            *notation == Notation::Decimal && range.least.is_none() && range.greatest.is_none()
        };
        if self.multiples.is_none() && self.ranges.iter().any(is_free) {
            return range::any_number();
        }
        let ranges = self.ranges.iter().map(|(notation, range)| range.ast(*notation, self.allows_minus_zero));
        let numbers = RegexAst::Or(ranges.collect());
        match self.multiples {
            Some(multiples) => multiples.among(numbers),
            None => numbers,
        }
    }
}
