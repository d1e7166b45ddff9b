use decode_core::{Draft, DraftLimits};

/// Every drafter's tree keeps to its limits, lists its best nodes first, and has no twin siblings.
pub(crate) fn check(draft: &Draft, limits: DraftLimits) {
    let (tree, scores) = (draft.tree(), draft.scores());
    assert!(draft.guesses() <= limits.nodes);
    assert!(scores.is_sorted_by(|a, b| a >= b) && scores.iter().all(|&score| score >= limits.min_score));
    for node in 0..tree.len() {
        assert!(tree.depth(node) <= limits.depth && tree.children(node).count() <= limits.branching);
        assert!(tree.children(node).map(|child| scores[child]).sum::<f32>() <= scores[node] * 1.0001);
        assert!(tree.children(node).all(|child| tree.child(node, tree.tokens()[child]) == Some(child)));
    }
}
