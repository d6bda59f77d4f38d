//! The nodes' vectors in all their forms, and the distances between nodes.

use crate::floats::Floats;
use crate::kernels::Kernel;
use crate::metric::Origin;
use crate::quantize::{Codes, Query};
use crate::{Metric, Node};

pub struct Space {
    pub codes: Codes,
    pub floats: Floats,
}

impl Space {
    /// The metric by which nodes are linked. An inner product is no distance, so it has L2.
    pub fn link_metric(&self) -> Metric {
        match self.codes.frame.metric {
            Metric::InnerProduct => Metric::SquaredL2,
            metric => metric,
        }
    }

    /// Makes `query` the best form of a node that is at hand, and returns its floats if they are.
    pub fn aim(
        &self,
        kernel: impl Kernel,
        metric: Metric,
        node: Node,
        query: &mut Query,
    ) -> Option<Origin<'_>> {
        let vector = self.floats.get(node);
        match vector {
            Some(vector) => query.encode(kernel, &self.codes, metric, vector),
            None => query.decode(&self.codes, node),
        }
        query.tabulate(kernel);
        vector.map(|vector| Origin::new(kernel, metric, vector))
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
        query.decode(&self.codes, from);
        self.codes.estimate(kernel, query, 0.0, others, out);
        // Below this, the error of a product of two codes passes a twentieth of the distance.
        let coarse =
            self.codes.factors(from).half_square * (36.0 / self.codes.width() as f32).max(0.05);
        if out.iter().fold(false, |any, &distance| any | (distance < coarse))
            && let Some(vector) = self.floats.get(from)
        {
            let origin = Origin::new(kernel, self.link_metric(), vector);
            for (distance, &other) in out.iter_mut().zip(others) {
                if *distance < coarse
                    && let Some(vector) = self.floats.get(other)
                {
                    *distance = origin.distance(kernel, vector) * origin.metric.estimate_unit();
                }
            }
        }
    }
}
