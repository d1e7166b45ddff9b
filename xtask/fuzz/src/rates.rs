//! Any text is refused or survives a round trip.
#![no_main]

use spec_sampler::{AcceptRates, Simulator};

libfuzzer_sys::fuzz_target!(|input: (u8, &str)| {
    let nextn = input.0.into();
    if let Ok(rates) = AcceptRates::parse(Some(input.1), nextn) {
        assert_eq!(AcceptRates::parse(Some(&rates.to_string()), nextn).as_ref(), Ok(&rates));
        assert!((1..=nextn + 1).contains(&Simulator::new(rates, 0).step(usize::MAX)));
    }
});
