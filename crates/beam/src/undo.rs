use crate::ranking::Ranking;
use crate::stepper::{Group, Stepper};
use crate::trie::Beam;

/// What a step changes, as it was before, so that one that fails can be taken back. The storage is reused.
#[derive(Default)]
pub(crate) struct Undo {
    groups: Vec<Group>,
    unmet: Ranking,
    beams: Vec<Beam>,
    length: usize,
}

impl Undo {
    pub(crate) fn save(&mut self, groups: &[Group], stepper: &Stepper) {
        self.groups.resize_with(groups.len(), Group::default);
        for (saved, group) in self.groups.iter_mut().zip(groups) {
            saved.live.clone_from(&group.live);
            saved.finished.copy_from(&group.finished);
        }
        self.unmet.copy_from(&stepper.unmet);
        self.beams.clone_from(&stepper.trie.beams);
        self.length = stepper.length;
    }

    /// The tokens that the step added to the trail stay until the next sweep.
    pub(crate) fn restore(&mut self, groups: &mut Vec<Group>, stepper: &mut Stepper) {
        std::mem::swap(&mut self.groups, groups);
        std::mem::swap(&mut self.unmet, &mut stepper.unmet);
        std::mem::swap(&mut self.beams, &mut stepper.trie.beams);
        stepper.trie.chosen.clear();
        stepper.length = self.length;
    }
}
