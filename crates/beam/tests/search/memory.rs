//! What a search allocates, under a counting allocator.

use decode_beam::{BeamOptions, BeamSearch};
use decode_core::testing::HashLogits;
use decode_core::{Logprobs, Stopper};

#[test]
fn memory_follows_the_trie_and_warm_steps_rarely_allocate() {
    const WIDTH: usize = 64;
    const STEPS: usize = 2000;
    let prompt = vec![0; 4000];
    let rows: Vec<_> = (0..WIDTH + 7).map(|seed| HashLogits::new(seed as u64, WIDTH).row(&[])).collect();
    let used = allocation_counter::measure(|| {
        let mut search = BeamSearch::new(BeamOptions::new(WIDTH), Stopper::new(STEPS)).unwrap();
        search.begin(&prompt, WIDTH).unwrap();
        for step in 0..STEPS {
            search.step(&mut &rows[step % 7..][..if step == 0 { 1 } else { WIDTH }]).unwrap();
        }
        assert_eq!(search.results()[0].tokens.len(), STEPS);
    });
    // A token and a log-probability for every beam and step would take more.
    assert!(used.bytes_max < (WIDTH * STEPS * 6) as u64, "{used:?}");
    assert!(used.count_total < STEPS as u64 / 10, "{used:?}");
}

#[test]
fn warm_steps_that_draw_and_keep_top_log_probabilities_rarely_allocate() {
    const WIDTH: usize = 4;
    const STEPS: usize = 2000;
    let rows: Vec<_> = (0..WIDTH + 7).map(|seed| HashLogits::new(seed as u64, 64).row(&[])).collect();
    let search = BeamSearch::new(BeamOptions::new(WIDTH).sample(1).temperature(0.8), Stopper::new(STEPS + 2)).unwrap();
    let mut search = search.logprobs(Logprobs::default().top(5).processed(true));
    search.begin(&[], 64).unwrap();
    search.step(&mut &rows[..1]).unwrap();
    let used = allocation_counter::measure(|| {
        for step in 0..STEPS {
            search.step(&mut &rows[step % 7..][..WIDTH]).unwrap();
        }
    });
    // Only the store of the generated tokens grows, by doubling.
    assert!(used.count_total < 50, "{used:?}");
}
