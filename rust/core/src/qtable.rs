//! The batched tabular Q update.
//!
//! `hardwon/engine/qtable.py` does the same operations in the same order, so results are equal to
//! the last bit. An index out of range is a bug in the caller, and panics.

use std::str::FromStr;

use crate::Error;
use crate::kernels::prefetch;

/// The value of an action that has none yet. It counts as 0, but never as a state's best.
pub const UNTRIED: f64 = f64::NEG_INFINITY;
const PAYOFF_WINDOW: f64 = 20.0;
/// A table of more cells outgrows the cache, so each step's cells are asked for in advance.
const CACHED_CELLS: usize = 16_384;
const STEPS_AHEAD: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Q,
    Sarsa,
    ExpectedSarsa,
    DoubleQ,
}

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "q" => Ok(Self::Q),
            "sarsa" => Ok(Self::Sarsa),
            "expected-sarsa" => Ok(Self::ExpectedSarsa),
            "double-q" => Ok(Self::DoubleQ),
            _ => Err(Error::Input(format!("{name:?} is not a learning algorithm"))),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub algorithm: Algorithm,
    pub alpha: f64,
    pub gamma: f64,
    pub epsilon_decay: f64,
    pub min_epsilon: f64,
}

/// Transitions as columns of small integers, all of one length.
#[derive(Clone, Copy)]
pub struct Steps<'a> {
    pub states: &'a [i64],
    pub actions: &'a [i64],
    pub rewards: &'a [f64],
    pub next_states: &'a [i64],
    /// Read by SARSA alone.
    pub next_actions: &'a [i64],
    pub terminal: &'a [u8],
    pub stride: i64,
}

impl Steps<'_> {
    #[inline(always)]
    fn pair(&self, step: usize) -> usize {
        (self.states[step] * self.stride + self.actions[step]) as usize
    }

    #[inline(always)]
    fn next_pair(&self, step: usize) -> usize {
        (self.next_states[step] * self.stride + self.next_actions[step]) as usize
    }

    /// Columns that the compiler knows to be of one length need no bounds checks.
    #[inline(always)]
    fn aligned(self) -> Self {
        let count = self.states.len();
        Self {
            actions: &self.actions[..count],
            rewards: &self.rewards[..count],
            next_states: &self.next_states[..count],
            next_actions: &self.next_actions[..count],
            terminal: &self.terminal[..count],
            ..self
        }
    }

    /// Sets the flag of each next state, and of each pair that the steps read or write.
    pub fn survey(self, sarsa: bool, next_states: &mut [u8], pairs: &mut [u8]) {
        let steps = self.aligned();
        for step in 0..steps.states.len() {
            // Testing first is the quicker way, as flags that are set stay unwritten.
            let flag = |flag: &mut u8| {
                if *flag == 0 {
                    *flag = 1;
                }
            };
            flag(&mut pairs[steps.pair(step)]);
            if steps.terminal[step] == 0 {
                flag(&mut next_states[steps.next_states[step] as usize]);
                if sarsa {
                    flag(&mut pairs[steps.next_pair(step)]);
                }
            }
        }
    }
}

/// A cell for each state and action. State `s` has cells `starts[s]..starts[s + 1]`.
pub struct Table<'a> {
    pub starts: &'a [i64],
    pub cell_of_pair: &'a [i64],
    pub values: &'a mut [f64],
    /// The second table of double Q-learning.
    pub twins: &'a mut [f64],
    /// Visits, the recent share of positive rewards, and recent squared error.
    pub tallies: &'a mut [[f64; 3]],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    pub reward_sum: f64,
    pub error_sum: f64,
    pub epsilon: f64,
}

impl Table<'_> {
    /// Applies the steps in order. `last_errors` gets the errors of as many final steps.
    pub fn learn(
        self,
        rule: Rule,
        epsilon: f64,
        steps: Steps,
        last_errors: &mut [f64],
    ) -> Progress {
        // A constant algorithm in each arm gives each a loop with no test of it.
        let with = |algorithm| Rule { algorithm, ..rule };
        match rule.algorithm {
            Algorithm::Q => self.run(with(Algorithm::Q), epsilon, steps, last_errors),
            Algorithm::DoubleQ => self.run(with(Algorithm::DoubleQ), epsilon, steps, last_errors),
            _ => self.run(rule, epsilon, steps, last_errors),
        }
    }

    /// Asks for the cells of one later step, and for where those of a still later one are.
    #[inline(always)]
    fn look_ahead(&self, steps: &Steps, step: usize) {
        let (near, far) = (step + STEPS_AHEAD, step + 2 * STEPS_AHEAD);
        if far >= steps.states.len() {
            return;
        }
        prefetch(self.cell_of_pair.as_ptr().wrapping_add(steps.pair(far)));
        prefetch(self.starts.as_ptr().wrapping_add(steps.next_states[far] as usize));
        let cell = self.cell_of_pair[steps.pair(near)] as usize;
        prefetch(self.values.as_ptr().wrapping_add(cell));
        prefetch(self.tallies.as_ptr().wrapping_add(cell));
        // After a terminal step, the next state may be any number.
        if let Some(&start) = self.starts.get(steps.next_states[near] as usize) {
            prefetch(self.values.as_ptr().wrapping_add(start as usize));
        }
    }

    #[inline(always)]
    fn run(self, rule: Rule, mut epsilon: f64, steps: Steps, last_errors: &mut [f64]) -> Progress {
        let steps = steps.aligned();
        let double = rule.algorithm == Algorithm::DoubleQ;
        let first_kept = steps.states.len() - last_errors.len();
        let (mut reward_sum, mut error_sum) = (0.0, 0.0);
        let large = self.values.len() > CACHED_CELLS;
        for (step, &reward) in steps.rewards.iter().enumerate() {
            if large {
                self.look_ahead(&steps, step);
            }
            let cell = self.cell_of_pair[steps.pair(step)] as usize;
            let (own, other) = if double && self.tallies[cell][0] as u64 % 2 == 1 {
                (&mut *self.twins, &mut *self.values)
            } else {
                (&mut *self.values, &mut *self.twins)
            };
            let future = if steps.terminal[step] != 0 {
                0.0
            } else if rule.algorithm == Algorithm::Sarsa {
                or_zero(own[self.cell_of_pair[steps.next_pair(step)] as usize])
            } else {
                let after = steps.next_states[step] as usize;
                let cells = self.starts[after] as usize..self.starts[after + 1] as usize;
                outlook(rule.algorithm, &own[cells.clone()], &other[cells], epsilon)
            };
            let value = or_zero(own[cell]);
            let error = reward + rule.gamma * future - value;
            own[cell] = value + rule.alpha * error;
            if double {
                other[cell] = or_zero(other[cell]);
            }
            tally(&mut self.tallies[cell], reward, error);
            if epsilon > rule.min_epsilon {
                epsilon = rule.min_epsilon.max(epsilon * rule.epsilon_decay);
            }
            reward_sum += reward;
            error_sum += error.abs();
            if step >= first_kept {
                last_errors[step - first_kept] = error;
            }
        }
        Progress { reward_sum, error_sum, epsilon }
    }
}

fn or_zero(value: f64) -> f64 {
    if value == UNTRIED { 0.0 } else { value }
}

/// What the next state is worth, from its values in the table being updated and the other.
#[inline(always)]
fn outlook(algorithm: Algorithm, own: &[f64], other: &[f64], epsilon: f64) -> f64 {
    let best = highest(own);
    match algorithm {
        _ if best == UNTRIED => 0.0,
        Algorithm::DoubleQ => own.iter().position(|&value| value == best).map_or(0.0, |i| other[i]),
        Algorithm::ExpectedSarsa => {
            let tried = own.iter().filter(|&&value| value != UNTRIED);
            let (total, count) = tried.fold((0.0, 0.0), |(sum, n), value| (sum + value, n + 1.0));
            (1.0 - epsilon) * best + epsilon * (total / count)
        }
        Algorithm::Q | Algorithm::Sarsa => best,
    }
}

#[inline(always)]
fn highest(values: &[f64]) -> f64 {
    // No value is NaN, and `f64::max` would spend time on that case.
    let higher = |a: f64, b: f64| if a > b { a } else { b };
    let (quads, rest) = values.as_chunks::<4>();
    let lanes = quads.iter().fold([UNTRIED; 4], |best, quad| {
        std::array::from_fn(|lane| higher(best[lane], quad[lane]))
    });
    let best = higher(higher(lanes[0], lanes[2]), higher(lanes[1], lanes[3]));
    rest.iter().copied().fold(best, higher)
}

#[inline(always)]
fn tally([visits, payoff, spread]: &mut [f64; 3], reward: f64, error: f64) {
    *visits += 1.0;
    let share = if *visits < PAYOFF_WINDOW { 1.0 / *visits } else { 1.0 / PAYOFF_WINDOW };
    *payoff += share * (f64::from(u8::from(reward > 0.0)) - *payoff);
    *spread += share * (error * error - *spread);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// State 1 pays 8 and 4 for its two actions and ends; state 0 then leads to it by action 1.
    fn value_of_the_first_state(algorithm: Algorithm) -> f64 {
        let rule = Rule { algorithm, alpha: 0.5, gamma: 0.5, epsilon_decay: 1.0, min_epsilon: 0.0 };
        let steps = Steps {
            states: &[1, 1, 0],
            actions: &[0, 1, 0],
            rewards: &[8.0, 4.0, 0.0],
            next_states: &[1, 1, 1],
            next_actions: &[0, 0, 1],
            terminal: &[1, 1, 0],
            stride: 2,
        };
        let mut values = [UNTRIED; 3];
        let table = Table {
            starts: &[0, 1, 3],
            cell_of_pair: &[0, -1, 1, 2],
            values: &mut values,
            twins: &mut [UNTRIED; 3],
            tallies: &mut [[0.0; 3]; 3],
        };
        assert_eq!(table.learn(rule, 0.5, steps, &mut []).reward_sum, 12.0);
        assert_eq!(values[1..], [4.0, 2.0]);
        values[0]
    }

    #[test]
    fn each_algorithm_looks_ahead_in_its_own_way() {
        assert_eq!(value_of_the_first_state(Algorithm::Q), 1.0);
        assert_eq!(value_of_the_first_state(Algorithm::Sarsa), 0.5);
        assert_eq!(value_of_the_first_state(Algorithm::ExpectedSarsa), 0.875);
        assert_eq!(value_of_the_first_state(Algorithm::DoubleQ), 0.0);
    }
}
