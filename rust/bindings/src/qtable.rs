//! `hardwon._native.qtable`: the batched tabular Q update.
//!
//! Arguments are the named tuples of `hardwon.engine.qtable`.

use hardwon_core::qtable::Steps;
use numpy::PyReadwriteArrayDyn;
use pyo3::prelude::*;

use crate::arrays::Array;

type Output<'py, T> = PyReadwriteArrayDyn<'py, T>;

#[derive(FromPyObject)]
struct StepArrays<'py> {
    #[pyo3(from_py_with = Array::new)]
    states: Array<'py, i64>,
    #[pyo3(from_py_with = Array::new)]
    actions: Array<'py, i64>,
    #[pyo3(from_py_with = Array::new)]
    rewards: Array<'py, f64>,
    #[pyo3(from_py_with = Array::new)]
    next_states: Array<'py, i64>,
    #[pyo3(from_py_with = Array::new)]
    next_actions: Array<'py, i64>,
    #[pyo3(from_py_with = Array::new)]
    terminal: Array<'py, bool>,
    stride: i64,
}

impl StepArrays<'_> {
    fn view(&self) -> Steps<'_> {
        Steps {
            states: self.states.items(),
            actions: self.actions.items(),
            rewards: self.rewards.items(),
            next_states: self.next_states.items(),
            next_actions: self.next_actions.items(),
            terminal: self.terminal.bytes(),
            stride: self.stride,
        }
    }
}

#[derive(FromPyObject)]
struct TableArrays<'py> {
    #[pyo3(from_py_with = Array::new)]
    starts: Array<'py, i64>,
    #[pyo3(from_py_with = Array::new)]
    cell_of_pair: Array<'py, i64>,
    values: Output<'py, f64>,
    twins: Output<'py, f64>,
    tallies: Output<'py, f64>,
}

#[pymodule]
pub mod qtable {
    use hardwon_core::qtable::{Rule, Table};
    use pyo3::prelude::*;

    use super::{Output, StepArrays, TableArrays};
    use crate::errors::{guarded, raise};

    /// Sets the flag of each next state, and of each pair that the steps read or write.
    #[pyfunction]
    fn survey(
        py: Python<'_>,
        steps: StepArrays<'_>,
        sarsa: bool,
        mut states: Output<'_, u8>,
        mut pairs: Output<'_, u8>,
    ) -> PyResult<()> {
        let (steps, states, pairs) = (steps.view(), states.as_slice_mut()?, pairs.as_slice_mut()?);
        guarded(py, || steps.survey(sarsa, states, pairs))
    }

    /// Applies the steps, and gives the sums of rewards and absolute errors, and the new epsilon.
    #[pyfunction]
    fn learn(
        py: Python<'_>,
        rule: (String, f64, f64, f64, f64),
        epsilon: f64,
        mut table: TableArrays<'_>,
        steps: StepArrays<'_>,
        mut last_errors: Output<'_, f64>,
    ) -> PyResult<(f64, f64, f64)> {
        let (algorithm, alpha, gamma, epsilon_decay, min_epsilon) = rule;
        let algorithm = algorithm.parse().map_err(raise)?;
        let rule = Rule { algorithm, alpha, gamma, epsilon_decay, min_epsilon };
        let table = Table {
            starts: table.starts.items(),
            cell_of_pair: table.cell_of_pair.items(),
            values: table.values.as_slice_mut()?,
            twins: table.twins.as_slice_mut()?,
            tallies: table.tallies.as_slice_mut()?.as_chunks_mut().0,
        };
        let (steps, last_errors) = (steps.view(), last_errors.as_slice_mut()?);
        let progress = guarded(py, || table.learn(rule, epsilon, steps, last_errors))?;
        Ok((progress.reward_sum, progress.error_sum, progress.epsilon))
    }
}
