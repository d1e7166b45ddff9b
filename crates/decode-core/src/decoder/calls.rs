//! Fits nodes to the model's limits on a call.

use crate::{Error, Limits, Model, Node, Result, RowBuffer, RowQuery, Rows, Strategy};

/// Evaluates `nodes` in as few calls as the limits allow. Returns their rows and the number of calls.
pub(super) fn evaluate<'a>(
    model: &'a mut dyn Model,
    mut nodes: &[Node],
    gathered: &'a mut RowBuffer,
) -> Result<(&'a mut dyn Rows, usize)> {
    let limits = model.limits();
    if !nodes.is_empty() && first_call(nodes, limits) == nodes.len() {
        return Ok((call(model, nodes)?, 1));
    }
    // A call's rows last only until the next call, so they are copied.
    gathered.reset(row_count(nodes), limits.vocab_size);
    let (mut calls, mut filled) = (0, 0);
    while !nodes.is_empty() {
        let (now, later) = nodes.split_at(first_call(nodes, limits));
        let rows = call(model, now)?;
        for index in 0..rows.count() {
            gathered.set(filled + index, rows.row(index)?)?;
        }
        filled += rows.count();
        calls += 1;
        nodes = later;
    }
    Ok((gathered, calls))
}

pub(crate) fn row_count(nodes: &[Node]) -> usize {
    nodes.iter().filter(|node| node.wants_row()).count()
}

/// How many of `nodes` go into the next call: at least one, so that a limit of zero ends in the model's own error.
fn first_call(nodes: &[Node], limits: Limits) -> usize {
    let mut rows = 0;
    let most = nodes.len().min(limits.nodes_per_call);
    for (index, node) in nodes[..most].iter().enumerate() {
        rows += usize::from(node.wants_row());
        if rows > limits.rows_per_call {
            return index.max(1);
        }
    }
    most.max(1)
}

fn call<'a>(model: &'a mut dyn Model, nodes: &[Node]) -> Result<&'a mut dyn Rows> {
    let rows = model.extend(nodes)?;
    let (expected, actual) = (row_count(nodes), rows.count());
    if expected != actual {
        return Err(Error::RowCount { expected, actual });
    }
    Ok(rows)
}

/// Appends the queries of a strategy whose rows begin at `first_row`. One about a row that is not its own is left out,
/// so that it fails that strategy alone when it is asked.
pub(crate) fn gather_queries<'a>(strategy: &'a impl Strategy, first_row: usize, out: &mut Vec<RowQuery<'a>>) {
    let mut queries = Vec::new();
    strategy.queries(&mut queries);
    let rows = row_count(strategy.nodes());
    for mut query in queries.into_iter().filter(|query| query.row < rows) {
        query.row += first_row;
        out.push(query);
    }
}
