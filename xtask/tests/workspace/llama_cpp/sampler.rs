use llama_cpp_sys_2 as sys;
use token_data::TokenDataArray;

/// Lends `candidates` to one of llama.cpp's samplers, and frees the sampler.
unsafe fn apply(sampler: *mut sys::llama_sampler, candidates: &mut TokenDataArray) {
    // SAFETY: The caller gives a live sampler, and the array has the layout of `llama_token_data_array`.
    unsafe {
        candidates.lend(|raw| sys::llama_sampler_apply(sampler, std::ptr::from_mut(raw).cast())).unwrap();
        sys::llama_sampler_free(sampler);
    }
}

#[test]
fn a_token_data_array_goes_through_llama_cpps_samplers() {
    let logits = [0.05_f32, 0.2, 0.01, 0.4, 0.09, 0.25].map(f32::ln);
    let ids = |candidates: &TokenDataArray| candidates.iter().map(|candidate| candidate.id()).collect::<Vec<_>>();
    let mut picks = [0; 6];
    for seed in 0..400 {
        let mut candidates = TokenDataArray::from_logits(&logits);
        // SAFETY: Each sampler is new, and is used once.
        unsafe {
            apply(sys::llama_sampler_init_top_k(5), &mut candidates);
            assert_eq!((ids(&candidates), candidates.is_sorted()), (vec![3, 5, 1, 4, 0], true));
            // XTC drops all but the last of those above the threshold, by advancing the pointer.
            apply(sys::llama_sampler_init_xtc(1.0, 0.15, 1, seed), &mut candidates);
            assert_eq!((ids(&candidates), candidates.selected()), (vec![1, 4, 0], None));
            apply(sys::llama_sampler_init_dist(seed), &mut candidates);
        }
        for candidate in candidates.iter() {
            assert_eq!(candidate.logit(), logits[candidate.id() as usize]);
            assert!((candidate.p() - candidate.logit().exp() / 0.34).abs() < 1e-5);
        }
        picks[candidates.selected().unwrap().id() as usize] += 1;
    }
    assert!(picks[1] > picks[4] && picks[4] > picks[0] && picks[0] > 0, "{picks:?}");
}
