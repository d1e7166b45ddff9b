//! Regular expressions for the numbers between two bounds.

use llguidance::derivre::RegexAst;

use super::decimal::Decimal;

/// With no bound to go by, an exponent stays within the normal doubles.
const LEAST_EXPONENT: i32 = f64::MIN_10_EXP;

/// Any number with this many digits before its point is a finite double.
const FINITE_DIGITS: i32 = f64::MAX_10_EXP;

/// Before an exponent, this many digits may come before the point. The exponent is bounded to match.
const MANTISSA_DIGITS: i32 = 20;

/// Any number that is finite as a double, in the ways that people and programs write them.
pub(super) fn any_number() -> RegexAst {
    let digits = |count: i32| format!(r"(0|[1-9][0-9]{{0,{}}})(\.[0-9]+)?", count - 1);
    let exponents =
        RegexAst::Or(vec![RegexAst::Regex("-[0-9]+".into()), exponents(0, FINITE_DIGITS - MANTISSA_DIGITS)]);
    let unsigned = RegexAst::Or(vec![
        RegexAst::Regex(digits(FINITE_DIGITS)),
        RegexAst::Concat(vec![RegexAst::Regex(digits(MANTISSA_DIGITS) + "[eE]"), exponents]),
        scientific(&Decimal::integer(1), &Decimal::double(f64::MAX)),
    ]);
    RegexAst::Concat(vec![RegexAst::Regex("-?".into()), unsigned])
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Notation {
    Integer,
    Decimal,
    /// One digit before the point, and an exponent.
    Scientific,
}

/// Both bounds are included.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Range {
    pub(super) least: Option<Decimal>,
    pub(super) greatest: Option<Decimal>,
}

impl Range {
    pub(super) fn contains(&self, number: &Decimal) -> bool {
        self.least.as_ref().is_none_or(|least| least <= number)
            && self.greatest.as_ref().is_none_or(|greatest| number <= greatest)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.least.as_ref().is_some_and(|least| !self.contains(least))
    }

    pub(super) fn ast(&self, notation: Notation, allows_minus_zero: bool) -> RegexAst {
        let mirrored = Self {
            least: self.greatest.as_ref().map(Decimal::negated),
            greatest: self.least.as_ref().map(Decimal::negated),
        };
        let mut negative = vec![mirrored.unsigned(notation)];
        if !allows_minus_zero && notation != Notation::Scientific {
            negative.push(RegexAst::Regex(r"[0.]*[1-9][0-9.]*".into()));
        }
        let negative = RegexAst::Concat(vec![RegexAst::Byte(b'-'), RegexAst::And(negative)]);
        RegexAst::Or(vec![self.unsigned(notation), negative])
    }

    /// The part from zero up.
    fn unsigned(&self, notation: Notation) -> RegexAst {
        let least = self.least.clone().filter(|least| !least.is_negative()).unwrap_or_else(|| Decimal::integer(0));
        match (&self.greatest, notation) {
            (Some(greatest), _) if *greatest < least => RegexAst::NoMatch,
            (Some(greatest), Notation::Scientific) => scientific(&least, greatest),
            (None, Notation::Scientific) => scientific(&least, &Decimal::double(f64::MAX)),
            (Some(greatest), _) if least.is_zero() => at_most(greatest, notation),
            (Some(greatest), _) => RegexAst::And(vec![at_least(&least, notation), at_most(greatest, notation)]),
            (None, _) if least.exponent() >= FINITE_DIGITS - 1 => {
                RegexAst::And(vec![at_least(&least, notation), at_most(&Decimal::double(f64::MAX), notation)])
            }
            (None, _) => {
                let finite = format!("[0-9]{{1,{FINITE_DIGITS}}}{}", any_fraction(notation));
                RegexAst::And(vec![at_least(&least, notation), RegexAst::Regex(finite)])
            }
        }
    }
}

fn scientific(least: &Decimal, greatest: &Decimal) -> RegexAst {
    let least = if least.is_zero() { &Decimal::integer(1).shifted(LEAST_EXPONENT) } else { least };
    if greatest < least {
        return RegexAst::NoMatch;
    }
    let (low, high) = (least.exponent(), greatest.exponent());
    let part = |mut mantissa: Vec<RegexAst>, from: i32, to: i32| {
        mantissa.push(RegexAst::Regex(r"[1-9](\.[0-9]+)?".into()));
        RegexAst::Concat(vec![RegexAst::And(mantissa), RegexAst::Regex("[eE]".into()), exponents(from, to)])
    };
    let above = at_least(&least.shifted(-low), Notation::Decimal);
    let below = at_most(&greatest.shifted(-high), Notation::Decimal);
    if low == high {
        return part(vec![above, below], low, low);
    }
    RegexAst::Or(vec![part(vec![above], low, low), part(vec![], low + 1, high - 1), part(vec![below], high, high)])
}

/// As programs print them: "7", "+7", "-07".
fn exponents(from: i32, to: i32) -> RegexAst {
    let signed = |sign: &str, from: i32, to: i32| {
        let range = Range { least: Some(Decimal::integer(from)), greatest: Some(Decimal::integer(to)) };
        RegexAst::Concat(vec![RegexAst::Regex(format!("{sign}0?")), range.unsigned(Notation::Integer)])
    };
    RegexAst::Or(vec![signed(r"\+?", from, to), signed("-", -to, -from)])
}

/// One of a bound's digits, from the first that is not 0 to the last.
struct Place {
    /// A regular expression for the bound's text up to the digit.
    before: String,
    digit: u8,
    /// A regular expression for any digits after it that leave it the same weight.
    after: String,
    is_in_fraction: bool,
}

fn places(bound: &Decimal, notation: Notation) -> Vec<Place> {
    let (whole, fraction) = (&bound.whole, &bound.fraction);
    let place = |exponent: i32| {
        if exponent >= 0 {
            let index = whole.len() - 1 - exponent as usize;
            let after = format!("[0-9]{{{exponent}}}{}", any_fraction(notation));
            Place { before: whole[..index].into(), digit: whole.as_bytes()[index] - b'0', after, is_in_fraction: false }
        } else {
            let index = (-exponent - 1) as usize;
            let before = format!(r"{whole}\.{}", &fraction[..index]);
            Place { before, digit: fraction.as_bytes()[index] - b'0', after: "[0-9]*".into(), is_in_fraction: true }
        }
    };
    if bound.is_zero() {
        return Vec::new();
    }
    (bound.last_exponent()..=bound.exponent()).rev().map(place).collect()
}

fn any_fraction(notation: Notation) -> &'static str {
    if notation == Notation::Integer { "" } else { r"(\.[0-9]+)?" }
}

/// A number is greater if it starts at a higher place, or if it is greater at the first digit that differs.
fn at_least(bound: &Decimal, notation: Notation) -> RegexAst {
    let fraction = any_fraction(notation);
    if bound.is_zero() {
        return RegexAst::Regex(format!("(0|[1-9][0-9]*){fraction}"));
    }
    let exponent = bound.exponent();
    let mut options = vec![format!("[1-9][0-9]{{{},}}{fraction}", (exponent + 1).max(0))];
    if exponent < -1 {
        options.push(format!(r"0\.0{{0,{}}}[1-9][0-9]*", -exponent - 2));
    }
    let places = places(bound, notation);
    for (index, Place { before, digit, after, .. }) in places.iter().enumerate() {
        // At the last place, an equal digit is enough.
        let lowest = if index + 1 == places.len() { *digit } else { digit + 1 };
        if lowest <= 9 {
            options.push(format!("{before}[{lowest}-9]{after}"));
        }
    }
    RegexAst::Regex(options.join("|"))
}

/// A number is less if it starts at a lower place, is less at the first digit that differs, or stops short.
fn at_most(bound: &Decimal, notation: Notation) -> RegexAst {
    let (whole, fraction) = (&bound.whole, any_fraction(notation));
    let mut options = vec![format!("{whole}{}", if notation == Notation::Integer { "" } else { r"(\.0+)?" })];
    if whole != "0" {
        options.push(format!("0{fraction}"));
    }
    if whole.len() > 1 {
        options.push(format!("[1-9][0-9]{{0,{}}}{fraction}", whole.len() - 2));
    }
    for Place { before, digit, after, is_in_fraction } in places(bound, notation) {
        let lowest = u8::from(before.is_empty());
        if digit > lowest {
            options.push(format!("{before}[{lowest}-{}]{after}", digit - 1));
        }
        if is_in_fraction {
            options.push(format!("{before}{digit}0*"));
        }
    }
    RegexAst::Regex(options.join("|"))
}
