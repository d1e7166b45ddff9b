use pyo3::prelude::*;
use pyo3::types::PyString;
use spec_sampler::{AcceptRates, Costs};

use crate::arguments::{optional, unsigned};
use crate::errors::value_error;

#[doc = help!("Simulator")]
#[pyclass(module = "decode_llm")]
pub(crate) struct Simulator {
    rates: AcceptRates,
    simulator: spec_sampler::Simulator,
}

#[pymethods]
impl Simulator {
    #[new]
    #[pyo3(signature = (nextn, rates = None, *, seed = 0))]
    fn new(nextn: i64, rates: Option<&Bound<'_, PyAny>>, seed: i128) -> PyResult<Self> {
        let nextn = unsigned("nextn", nextn)?;
        let rates = match rates {
            None => AcceptRates::parse(None, nextn),
            Some(text) if text.is_instance_of::<PyString>() => AcceptRates::parse(Some(text.extract()?), nextn),
            Some(list) => AcceptRates::new(list.extract::<Vec<f64>>()?, nextn),
        };
        let rates = rates.map_err(value_error)?;
        Ok(Self { simulator: spec_sampler::Simulator::new(rates.clone(), unsigned("seed", seed)?), rates })
    }

    #[doc = help!("Simulator.step")]
    #[pyo3(signature = (remaining = None))]
    fn step(&mut self, remaining: Option<i64>) -> PyResult<usize> {
        Ok(self.simulator.step(optional("remaining", remaining)?.unwrap_or(usize::MAX)))
    }

    #[doc = help!("Simulator.speedups")]
    fn speedups(&self, draft_cost: f64, verify_cost: f64) -> PyResult<Vec<f64>> {
        Ok(self.rates.speedups(Costs::new(draft_cost, verify_cost).map_err(value_error)?))
    }

    #[doc = help!("Simulator.best_nextn")]
    fn best_nextn(&self, draft_cost: f64, verify_cost: f64) -> PyResult<usize> {
        Ok(self.rates.best_nextn(Costs::new(draft_cost, verify_cost).map_err(value_error)?))
    }

    #[doc = help!("Simulator.rates")]
    #[getter]
    fn rates(&self) -> &[f64] {
        self.rates.as_slice()
    }

    #[doc = help!("Simulator.expected_tokens_per_step")]
    #[getter]
    fn expected_tokens_per_step(&self) -> f64 {
        self.rates.expected_tokens_per_step()
    }
}
