//! The nodes' vectors in all their forms, and the distances between nodes.

use crate::floats::Floats;
use crate::kernels::Kernel;
use crate::metric::Vector;
use crate::quantize::{Codes, Query};
use crate::{Metric, Node};

pub struct Space {
    pub codes: Codes,
    pub floats: Floats,
}

impl Space {
    pub fn metric(&self) -> Metric {
        self.codes.frame.metric
    }

    /// What the codes estimate, if the node's floats are loaded.
    #[inline(always)]
    pub fn measure(&self, kernel: impl Kernel, origin: Vector, node: Node) -> Option<f32> {
        Some(
            self.metric().distance(kernel, origin, self.floats.get(node)?)
                * self.metric().estimate_unit(),
        )
    }

    /// Makes `query` the best form of a node that is at hand.
    pub fn aim(&self, kernel: impl Kernel, node: Node, query: &mut Query) {
        match self.floats.get(node) {
            Some(vector) => query.encode(kernel, &self.codes, vector),
            None => query.encode_code(kernel, &self.codes, node),
        }
        query.tabulate(kernel, &self.codes);
    }

    /// The distances from one node to others: by codes, or by floats where codes are too coarse.
    #[inline(always)]
    pub fn between(
        &self,
        kernel: impl Kernel,
        from: Node,
        others: &[Node],
        query: &mut Query,
        out: &mut Vec<f32>,
    ) {
        let codes = &self.codes;
        query.decode(codes, from);
        codes.estimate(kernel, query, 0.0, others, out);
        if self.metric() == Metric::InnerProduct {
            let square = codes.square(from);
            for (distance, &other) in out.iter_mut().zip(others) {
                *distance += 1.0 - (square + codes.square(other)) / 2.0;
            }
            return;
        }
        // Below this, the error of a product of two codes passes a twentieth of the distance.
        let coarse = codes.factors(from).half_square * (36.0 / codes.width() as f32).max(0.05);
        if out.iter().fold(false, |any, &distance| any | (distance < coarse))
            && let Some(origin) = self.floats.get(from)
        {
            for (distance, &other) in out.iter_mut().zip(others) {
                if *distance < coarse {
                    *distance = self.measure(kernel, origin, other).unwrap_or(*distance);
                }
            }
        }
    }

    /// Under the inner product, the distance that two nodes would have if they pointed one way.
    /// Ratios of distances mean something only when they are taken from there.
    #[inline(always)]
    pub fn least_distance(&self, norm: f32, node: Node) -> f32 {
        if self.metric() == Metric::InnerProduct {
            1.0 - norm * self.codes.square(node).sqrt()
        } else {
            0.0
        }
    }
}
