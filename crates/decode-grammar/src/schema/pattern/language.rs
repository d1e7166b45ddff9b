//! The whole strings in which a pattern finds a match.
//!
//! An assertion is about all the text after it. So a pattern is translated from its end, and each part is handed the
//! texts that may follow it. A lookahead then is an intersection with those.

use llguidance::derivre::RegexAst;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir};

use super::syntax::Expression;
use crate::schema::{BYTES_PER_STEP, MAX_STEPS};

/// A group that has an assertion is written out once for each time that it may repeat.
const MAX_COPIES: u32 = 64;

/// The strings, and the steps that it takes to hand them to derivre. The leaves are literals and single classes.
pub(super) fn strings(pattern: &Expression) -> Result<(RegexAst, usize), String> {
    let mut translator = Translator { steps: 0 };
    let mut from = |place| translator.followed_by(pattern, place, any_text(0));
    let ast = if has(pattern, |part| matches!(part, Expression::Start)) {
        RegexAst::Or(vec![from(Place::Start)?, joined(any_text(1), from(Place::Later)?)])
    } else {
        joined(any_text(0), from(Place::Unknown)?)
    };
    let steps = steps(&ast);
    Ok((ast, steps))
}

pub(crate) fn any_text(min_length: u32) -> RegexAst {
    RegexAst::Repeat(Box::new(RegexAst::Regex("(?s:.)".into())), min_length, u32::MAX)
}

/// Where in the string a part begins.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    Later,
    Unknown,
}

impl Place {
    fn after(self, part: &Expression) -> Self {
        match part {
            Expression::Start => Self::Start,
            _ if part.shortest() > 0 => Self::Later,
            _ if self == Self::Start && takes_text(part) => Self::Unknown,
            _ => self,
        }
    }
}

struct Translator {
    /// The size of what has been copied or translated more than once, which can double with each part.
    steps: usize,
}

impl Translator {
    fn followed_by(&mut self, part: &Expression, place: Place, mut rest: RegexAst) -> Result<RegexAst, String> {
        if !has_assertion(part) {
            return Ok(joined(self.counted(plain(part))?, rest));
        }
        Ok(match part {
            Expression::Start if place == Place::Unknown => return Err("it has a `^` after optional text".into()),
            Expression::Start if place == Place::Start => rest,
            Expression::End if has_empty_text(&rest) => RegexAst::EmptyString,
            Expression::Start | Expression::End => RegexAst::NoMatch,
            Expression::Lookahead { body, is_negative } => {
                let ahead = self.followed_by(body, place, any_text(0))?;
                match rest {
                    RegexAst::NoMatch => rest,
                    _ => RegexAst::And(vec![rest, if *is_negative { RegexAst::Not(Box::new(ahead)) } else { ahead }]),
                }
            }
            Expression::Sequence(parts) => return self.sequence(parts, place, rest),
            Expression::Either(options) => {
                let mut all = Vec::new();
                for option in options {
                    let rest = self.counted(rest.clone())?;
                    all.push(self.followed_by(option, place, rest)?);
                }
                RegexAst::Or(all)
            }
            Expression::Repeat { once, min, max: Some(max @ ..=MAX_COPIES) } => {
                let after_all = self.counted(rest.clone())?;
                for copy in (0..*max).rev() {
                    rest = self.followed_by(once, if copy == 0 { place } else { place.after(once) }, rest)?;
                    if copy >= *min {
                        rest = RegexAst::Or(vec![rest, self.counted(after_all.clone())?]);
                    }
                }
                rest
            }
            _ => {
                return Err(format!("it has a lookahead or an anchor in a group that repeats over {MAX_COPIES} times"));
            }
        })
    }

    fn sequence(&mut self, parts: &[Expression], mut place: Place, mut rest: RegexAst) -> Result<RegexAst, String> {
        let mut runs = Vec::new();
        for run in parts.chunk_by(|one, next| !has_assertion(one) && !has_assertion(next)) {
            // What can never be reached is not translated. Most patterns are tried past the start in vain.
            if matches!(run, [Expression::Start]) && place == Place::Later {
                return Ok(RegexAst::NoMatch);
            }
            runs.push((run, place));
            place = run.iter().fold(place, Place::after);
        }
        for (run, place) in runs.into_iter().rev() {
            rest = match run {
                [part] => self.followed_by(part, place, rest)?,
                _ => joined(self.counted(plain_sequence(run))?, rest),
            };
        }
        Ok(rest)
    }

    fn counted(&mut self, ast: RegexAst) -> Result<RegexAst, String> {
        self.steps += steps(&ast);
        if self.steps > MAX_STEPS { Err("it is too complex".into()) } else { Ok(ast) }
    }
}

fn has(part: &Expression, test: fn(&Expression) -> bool) -> bool {
    test(part) || part.parts().iter().any(|part| has(part, test))
}

fn has_assertion(part: &Expression) -> bool {
    has(part, |part| matches!(part, Expression::Start | Expression::End | Expression::Lookahead { .. }))
}

fn takes_text(part: &Expression) -> bool {
    match part {
        Expression::Class(_) => true,
        Expression::Lookahead { .. } => false,
        _ => part.parts().iter().any(takes_text),
    }
}

fn has_empty_text(ast: &RegexAst) -> bool {
    match ast {
        RegexAst::EmptyString | RegexAst::Repeat(_, 0, _) => true,
        RegexAst::Or(options) => options.iter().any(has_empty_text),
        RegexAst::Not(inner) => !has_empty_text(inner),
        RegexAst::And(_) | RegexAst::Concat(_) | RegexAst::Repeat(..) => ast.get_args().iter().all(has_empty_text),
        _ => false,
    }
}

fn steps(ast: &RegexAst) -> usize {
    match ast {
        RegexAst::Regex(text) | RegexAst::Literal(text) => 1 + text.len() / BYTES_PER_STEP,
        _ => 1 + ast.get_args().iter().map(steps).sum::<usize>(),
    }
}

fn joined(first: RegexAst, rest: RegexAst) -> RegexAst {
    match rest {
        RegexAst::NoMatch => rest,
        _ => RegexAst::Concat(vec![first, rest]),
    }
}

/// A part that has no assertion.
fn plain(part: &Expression) -> RegexAst {
    match part {
        Expression::Class(class) => class_ast(class.clone()),
        Expression::Either(options) => RegexAst::Or(options.iter().map(plain).collect()),
        Expression::Repeat { once, min, max } => RegexAst::Repeat(Box::new(plain(once)), *min, max.unwrap_or(u32::MAX)),
        _ => plain_sequence(part.parts()),
    }
}

fn plain_sequence(parts: &[Expression]) -> RegexAst {
    let runs = parts.chunk_by(|one, next| one.character().is_some() && next.character().is_some());
    let translated = runs.map(|run| match run.iter().map(Expression::character).collect() {
        Some(text) => RegexAst::Literal(text),
        None => plain(&run[0]),
    });
    RegexAst::Concat(translated.collect())
}

fn class_ast(mut class: ClassUnicode) -> RegexAst {
    let leaf = |class| RegexAst::Regex(Hir::class(Class::Unicode(class)).to_string());
    let has = |char| class.iter().any(|range| (range.start()..=range.end()).contains(&char));
    if class.ranges().is_empty() {
        return RegexAst::NoMatch;
    }
    if !has('\0') || !has('\u{1}') || (has('"') && has('\\')) {
        return leaf(class);
    }
    // When derivre escapes a class that has the control characters, it adds `\"` and `\\` unasked. So `[^"]` is
    // escaped in two parts, neither of which has them all.
    class.difference(&ClassUnicode::new([ClassUnicodeRange::new('\0', '\0')]));
    RegexAst::Or(vec![RegexAst::Byte(0), leaf(class)])
}
