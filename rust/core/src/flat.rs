//! Search without the graph. A scan gives each node a *floor*, a distance that it cannot be under.

use crate::hnsw::{Scored, ordered, unordered};
use crate::kernels::{Kernel, compiled, each_within};
use crate::metric::Vector;
use crate::quantize::{Codes, Query};
use crate::{Metric, Node};

/// How many standard errors a floor is under its 4-bit estimate.
const CODE_ERRORS: f32 = 4.5;

/// Codes that are scattered over more bytes than this are prefetched, a round ahead.
const CACHED_BYTES: usize = 1 << 19;
const NODES_A_ROUND: usize = 16;
/// So many queries share each read of a float vector.
pub const QUERY_TILE: usize = 3;

#[derive(Default)]
pub struct Scan {
    floors: Vec<f32>,
    scores: Vec<f32>,

    pub selector: Selector,
}

impl Scan {
    /// Has `judge` look at those of `nodes` that may be among their `k` nearest, as `select` does.
    pub fn run<E>(
        &mut self,
        kernel: impl Kernel,
        codes: &Codes,
        query: &Query,
        nodes: &[Node],
        k: usize,
        judge: impl FnMut(&mut [Scored]) -> Result<f32, E>,
    ) -> Result<(), E> {
        self.estimate(kernel, codes, query, CODE_ERRORS, nodes);
        let slack = query.rounding();
        self.floors.iter_mut().for_each(|floor| *floor -= slack);
        self.selector.select(kernel, nodes, &self.floors, k, judge)
    }

    /// Those of `nodes` whose sign estimate is within `errors` standard errors of the `k` nearest.
    pub fn gate(
        &mut self,
        kernel: impl Kernel,
        codes: &Codes,
        query: &Query,
        nodes: &[Node],
        k: usize,
        errors: f32,
    ) -> Vec<Node> {
        let mut glances = Vec::with_capacity(nodes.len() + NODES_A_ROUND);
        compiled!(kernel, {
            let (heads, mut ahead) = (codes.heads.view(), nodes.chunks(NODES_A_ROUND).skip(2));
            for round in nodes.chunks(NODES_A_ROUND) {
                heads.prefetch_all(ahead.next().unwrap_or_default());
                codes.glance(kernel, query, errors, f32::INFINITY, round, &mut glances);
            }
        });
        let mut likely = Vec::with_capacity(4 * k);
        let cut = self.selector.bound(kernel, &glances, 2 * k);
        compiled!(kernel, each_within(kernel, &glances, cut, |place| likely.push(nodes[place])));
        self.estimate(kernel, codes, query, -1.0, &likely);
        let limit = self.selector.bound(kernel, &self.floors, k).max(cut) + query.rounding();

        let mut passed = Vec::with_capacity(256);
        compiled!(kernel, each_within(kernel, &glances, limit, |place| passed.push(nodes[place])));
        passed
    }

    fn estimate(
        &mut self,
        kernel: impl Kernel,
        codes: &Codes,
        query: &Query,
        errors: f32,
        nodes: &[Node],
    ) {
        compiled!(kernel, {
            let scattered = codes.nibbles.bytes() > CACHED_BYTES;
            let size = if scattered { NODES_A_ROUND / 2 } else { nodes.len().max(1) };
            let mut ahead = nodes.chunks(size).skip(2);
            self.floors.clear();
            for round in nodes.chunks(size) {
                for &node in ahead.next().unwrap_or_default() {
                    codes.heads.prefetch(node);
                    codes.nibbles.prefetch(node);
                }
                codes.estimate(kernel, query, errors, round, &mut self.scores);
                self.floors.extend_from_slice(&self.scores);
            }
        })
    }
}

/// The floors of some vectors, from float products: for each query a row, padded to fours.
pub fn float_floors(
    kernel: impl Kernel,
    metric: Metric,
    queries: &[Vector],
    vectors: &[Vector],
    out: &mut Vec<f32>,
) {
    compiled!(kernel, {
        let width = vectors.len().next_multiple_of(4);
        out.resize(queries.len() * width, 0.0);
        // A load that straddles two cache lines costs double, and each query is read many times.
        let ndim = queries[0].values.len();
        let stride = ndim.next_multiple_of(8);
        let mut copies = vec![0.0; queries.len() * stride + 8];
        let start = copies.as_ptr().align_offset(32).min(8);
        for (copy, query) in copies[start..].chunks_mut(stride).zip(queries) {
            copy[..ndim].copy_from_slice(query.values);
        }
        let aligned = Vec::from_iter(
            copies[start..].chunks(stride).take(queries.len()).map(|copy| &copy[..ndim]),
        );
        let (tiles, rest) = aligned.as_chunks::<QUERY_TILE>();
        for first in (0..width).step_by(4) {
            let at = |place: usize| vectors[place.min(vectors.len() - 1)].values;
            let four = [at(first), at(first + 1), at(first + 2), at(first + 3)];
            let mut rows = out.chunks_exact_mut(width);
            for tile in tiles {
                for (dots, row) in kernel.dots(*tile, four).into_iter().zip(&mut rows) {
                    row[first..][..4].copy_from_slice(&dots);
                }
            }
            for (query, row) in rest.iter().zip(rows) {
                row[first..][..4].copy_from_slice(&kernel.dots([query], four)[0]);
            }
        }
        // The worst that rounding can do to these sums and to the exact distance's, relatively.
        let error = f32::EPSILON * (ndim / 4 + 32) as f32;
        let norms = Vec::from_iter(vectors.iter().map(|vector| vector.square.sqrt()));
        for (query, row) in queries.iter().zip(out.chunks_exact_mut(width)) {
            let own = query.square.sqrt();
            let pairs = row.iter_mut().zip(&norms);
            match metric {
                Metric::Cosine => {
                    pairs.for_each(|(dot, norm)| *dot = 1.0 - *dot / (own * norm) - error)
                }
                Metric::InnerProduct => pairs
                    .for_each(|(dot, norm)| *dot = 1.0 - *dot - error * own * norm - f32::EPSILON),
                Metric::SquaredL2 => pairs.for_each(|(dot, norm)| {
                    *dot = (0.5 - error) * (own * own + norm * norm) - *dot - 1e-36
                }),
            }
        }
    })
}

#[derive(Default)]
pub struct Selector {
    pub shortlist: Vec<Scored>,
    minima: Vec<f32>,
    keys: Vec<u32>,
}

impl Selector {
    /// Shows `judge` about `k` nodes with the lowest floors. It answers with the distance that a
    /// node must now beat, and is then shown the others that might.
    pub fn select<E>(
        &mut self,
        kernel: impl Kernel,
        nodes: &[Node],
        floors: &[f32],
        k: usize,
        mut judge: impl FnMut(&mut [Scored]) -> Result<f32, E>,
    ) -> Result<(), E> {
        let mut limit = judge(&mut [])?;
        let mut cut = f32::NEG_INFINITY;
        if limit == f32::INFINITY {
            cut = self.bound(kernel, floors, k);
            limit = judge(self.between(kernel, nodes, floors, f32::NEG_INFINITY, cut))?;
        }
        if limit > cut {
            judge(self.between(kernel, nodes, floors, cut, limit))?;
        }
        Ok(())
    }

    fn between(
        &mut self,
        kernel: impl Kernel,
        nodes: &[Node],
        floors: &[f32],
        above: f32,
        limit: f32,
    ) -> &mut [Scored] {
        self.shortlist.clear();
        compiled!(
            kernel,
            each_within(
                kernel,
                floors,
                limit,
                #[inline(always)]
                |place| {
                    if floors[place] > above {
                        self.shortlist.push(Scored::new(floors[place], nodes[place]));
                    }
                }
            )
        );
        &mut self.shortlist
    }

    /// A value that at least `k` of `values` are within, and usually few more: the `k`th least of
    /// the minima of interleaved parts, which take no branch to find.
    fn bound(&mut self, kernel: impl Kernel, values: &[f32], k: usize) -> f32 {
        if values.len() <= k {
            return f32::INFINITY;
        }
        compiled!(kernel, {
            self.minima.clear();
            self.minima.resize((3 * k).next_multiple_of(32).min(values.len()), f32::INFINITY);
            for part in values.chunks(self.minima.len()) {
                for (minimum, &value) in self.minima.iter_mut().zip(part) {
                    *minimum = if value < *minimum { value } else { *minimum };
                }
            }
            self.keys.clear();
            self.keys.extend(self.minima.iter().map(|&minimum| ordered(minimum)));
        });
        unordered(*self.keys.select_nth_unstable(k - 1).1)
    }
}
