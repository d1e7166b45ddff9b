//! A compiled template. Its instructions are patched to weigh values, and to give some operators Python's meaning.

use std::fmt;

use minijinja::machinery::{self, CompiledTemplate, Instruction, Instructions, TemplateConfig};
use minijinja::{AutoEscape, ErrorKind, Value};

use super::limits::{STORE, WEIGH, WEIGH_ALL};
use super::operators::{ATTRIBUTE, CONCATENATE, DICT_METHODS, REMAINDER, SUMMANDS};
use super::{environment, source};
use crate::error::without_panic;

/// Filters whose work does not grow with what the items of their input hold.
const SHALLOW_FILTERS: [&str; 6] = ["length", "count", "default", "d", "first", WEIGH];

self_cell::self_cell!(
    pub(super) struct Program {
        owner: String,
        #[covariant]
        dependent: CompiledTemplate,
    }
);

impl Program {
    pub(super) fn compile(source: &str) -> Result<Self, String> {
        let config = TemplateConfig {
            syntax_config: source::syntax(),
            default_auto_escape: std::sync::Arc::new(|_| AutoEscape::None),
        };
        without_panic(|| {
            Self::try_new(source::prepare(source)?, |source| {
                let mut compiled = CompiledTemplate::new("chat_template", source, &config).map_err(explain)?;
                compiled.blocks.values_mut().chain([&mut compiled.instructions]).for_each(patch);
                Ok(compiled)
            })
        })?
    }

    pub(super) fn run(&self, context: Value, fuel: u64) -> Result<String, String> {
        let environment = environment::with_fuel(fuel);
        let CompiledTemplate { instructions, blocks, .. } = self.borrow_dependent();
        let mut text = String::new();
        without_panic(|| {
            let mut output = machinery::make_string_output(&mut text);
            machinery::eval(&environment, instructions, context, blocks, &mut output, AutoEscape::None).map(drop)
        })?
        .map_err(explain)?;
        Ok(text)
    }

    /// Whether it reads no variable, and so writes the same for every chat.
    pub(super) fn is_constant(&self) -> bool {
        let CompiledTemplate { instructions, blocks, .. } = self.borrow_dependent();
        let mut steps =
            blocks.values().chain([instructions]).flat_map(|steps| (0..).map_while(|place| steps.get(place)));
        !steps.any(|step| matches!(step, Instruction::Lookup(_)))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").finish_non_exhaustive()
    }
}

fn explain(error: minijinja::Error) -> String {
    match error.kind() {
        ErrorKind::OutOfFuel => "it takes too much work for a chat of this size".into(),
        _ => error.to_string(),
    }
}

/// Puts each replacement after the end, with a jump there and back, so that no other instruction moves.
fn patch(instructions: &mut Instructions<'_>) {
    let end = instructions.add(Instruction::Jump(u32::MAX));
    for place in 0..end {
        let Some(steps) = instructions.get(place).and_then(replacement) else { continue };
        let line = instructions.get_line(place).unwrap_or_default() as u16;
        let steps = steps.into_iter().chain([Instruction::Jump(place + 1)]);
        let places: Vec<u32> = steps.map(|step| instructions.add_with_line(step, line)).collect();
        if let Some(original) = instructions.get_mut(place) {
            *original = Instruction::Jump(places[0]);
        }
    }
}

fn replacement<'a>(step: &Instruction<'a>) -> Option<Vec<Instruction<'a>>> {
    use Instruction::*;
    // The last field says that the filter has no slot in the cache of look-ups.
    let filter = |name, count| ApplyFilter(name, count, u8::MAX);
    let weigh = || filter(WEIGH, Some(1));
    // A call that spreads a list has the count of its operands on top of them.
    let with_operands = |count: Option<u16>, steps: &[Instruction<'a>]| {
        let weighing = [filter(WEIGH_ALL, count), UnpackLists(1)].into_iter().chain(count.map(|_| DiscardTop));
        weighing.chain(steps.iter().cloned()).collect()
    };
    let same = step.clone();
    Some(match *step {
        BuildList(_) | BuildTuple(_) | BuildMap(_) | Mul | Slice => vec![same, weigh()],
        Add => vec![filter(SUMMANDS, Some(2)), UnpackLists(1), DiscardTop, same, weigh()],
        CallFunction(..) | CallObject(_) => vec![same, weigh()],
        CallMethod("get", _) => vec![weigh(), same],
        ApplyFilter(name, ..) if SHALLOW_FILTERS.contains(&name) => return None,
        ApplyFilter(_, count, _) | CallMethod(_, count) => with_operands(count, &[same, weigh()]),
        PerformTest(_, count, _) if count != Some(1) => with_operands(count, &[same]),
        Eq | Ne | Gt | Gte | Lt | Lte | In | CompareAndPreserve(_) => with_operands(Some(2), &[same]),
        StringConcat => with_operands(Some(2), &[filter(CONCATENATE, Some(2)), weigh()]),
        Rem => with_operands(Some(2), &[filter(REMAINDER, Some(2)), weigh()]),
        Emit | GetItem => vec![weigh(), same],
        EmitRaw(text) => vec![LoadConst(text.into()), Emit],
        SetAttr(_) => vec![Swap, filter(STORE, Some(1)), Swap, same],
        GetAttr(name) if DICT_METHODS.contains(&name) => vec![LoadConst(name.into()), filter(ATTRIBUTE, Some(2))],
        _ => return None,
    })
}
