use decode_core::TokenTree;
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use crate::arguments::{IdRange, unsigned};
use crate::arrays::{self, Int64Array};
use crate::errors::value_error;

/// A mask has the square of this many entries.
pub(crate) const MAX_NODES: usize = 4096;

#[doc = help!("Draft")]
#[pyclass(module = "decode_llm", frozen)]
pub(crate) struct Draft(pub(crate) decode_core::Draft);

#[pymethods]
impl Draft {
    #[new]
    #[pyo3(signature = (tokens, parents = None))]
    fn new(tokens: &Bound<'_, PyAny>, parents: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        let tokens = arrays::tokens("tokens", tokens, IdRange::ANY)?;
        let nodes = tokens.len();
        if !(1..=MAX_NODES).contains(&nodes) {
            return Err(value_error(format!("tokens has {nodes} nodes; a draft has from 1, its root, to {MAX_NODES}")));
        }
        let parents = match parents {
            Some(parents) => arrays::integers("parents", parents)?,
            None => (-1..).take(nodes).collect(),
        };
        if parents.len() != nodes || parents[0] != -1 {
            return Err(value_error(format!("parents must have one entry for each of {nodes} tokens, the first -1")));
        }
        let mut draft = decode_core::Draft::new(tokens[0]);
        for (node, (&token, &parent)) in tokens.iter().zip(&parents).enumerate().skip(1) {
            let second_root = |_| value_error(format!("node {node} has parent {parent}; only node 0 is a root"));
            draft.push(token, usize::try_from(parent).map_err(second_root)?, 1.0).map_err(value_error)?;
        }
        Ok(Self(draft))
    }

    fn __len__(&self) -> usize {
        self.tree().len()
    }

    fn __str__(&self) -> String {
        self.tree().to_string()
    }

    #[doc = help!("Draft.tokens")]
    #[getter]
    fn tokens<'py>(&self, py: Python<'py>) -> Int64Array<'py> {
        arrays::token_array(py, self.tree().tokens())
    }

    #[doc = help!("Draft.parents")]
    #[getter]
    fn parents<'py>(&self, py: Python<'py>) -> Int64Array<'py> {
        let tree = self.tree();
        PyArray1::from_iter(py, (0..tree.len()).map(|node| tree.parent(node).map_or(-1, |parent| parent as i64)))
    }

    #[doc = help!("Draft.depths")]
    #[getter]
    fn depths<'py>(&self, py: Python<'py>) -> Int64Array<'py> {
        PyArray1::from_iter(py, (0..self.tree().len()).map(|node| self.tree().depth(node) as i64))
    }

    #[doc = help!("Draft.scores")]
    #[getter]
    fn scores<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_slice(py, self.0.scores())
    }

    #[doc = help!("Draft.child")]
    fn child(&self, node: i64, token: i64) -> PyResult<Option<usize>> {
        let (node, nodes) = (unsigned("node", node)?, self.tree().len());
        if node >= nodes {
            return Err(value_error(format!("node is {node}, and the draft has {nodes} nodes")));
        }
        Ok(self.tree().child(node, IdRange::ANY.check("token", token)?))
    }

    #[doc = help!("Draft.mask")]
    fn mask<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<bool>>> {
        PyArray1::from_vec(py, self.tree().mask()).reshape([self.tree().len(); 2])
    }
}

impl Draft {
    pub(crate) fn tree(&self) -> &TokenTree {
        self.0.tree()
    }

    /// Fails unless an array of this `shape` has a row for each node.
    pub(crate) fn check_rows(&self, name: &str, shape: &[usize]) -> PyResult<()> {
        match self.tree().len() {
            nodes if shape[0] == nodes => Ok(()),
            nodes => {
                Err(value_error(format!("{name} has shape {shape:?}, and the draft has {nodes} nodes with its root")))
            }
        }
    }
}
