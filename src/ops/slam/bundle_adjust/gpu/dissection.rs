//! An order of elimination that keeps the factor sparse and its chains of dependence short.
//!
//! It is nested dissection: a breadth-first search sorts a connected graph into rings, one ring cuts it in two, and
//! comes after both halves. A camera's path, even one with loops, has narrow rings.

use crate::error::Result;
use crate::interrupt;

/// Groups of the nodes that have neighbours, in the order of their elimination. Up to `leaf` nodes are not cut.
pub fn dissect(neighbours: &[Vec<u32>], leaf: usize) -> Result<Vec<Vec<u32>>> {
    let mut graph = Graph { neighbours, marks: vec![0; neighbours.len()], clock: 0 };
    let nodes: Vec<u32> =
        (0..).zip(neighbours).filter(|(_, others)| !others.is_empty()).map(|(node, _)| node).collect();
    // A node that is next to very many would put them all in one ring.
    let usual = neighbours.iter().map(Vec::len).sum::<usize>() / nodes.len().max(1);
    let hubs = nodes.iter().copied().filter(|&node| neighbours[node as usize].len() > 4 * usual + 16);
    let mut groups = vec![graph.take(hubs.collect())];
    for &node in &nodes {
        while graph.marks[node as usize] != TAKEN {
            interrupt::check()?;
            let cut = graph.cut_near(node, leaf);
            groups.push(graph.take(cut));
        }
    }
    groups.reverse();
    Ok(groups)
}

const TAKEN: u64 = u64::MAX;

struct Graph<'a> {
    neighbours: &'a [Vec<u32>],
    /// For each node, the number of the last ring that held it, or `TAKEN`.
    marks: Vec<u64>,
    clock: u64,
}

impl Graph<'_> {
    fn take(&mut self, nodes: Vec<u32>) -> Vec<u32> {
        nodes.iter().for_each(|&node| self.marks[node as usize] = TAKEN);
        nodes
    }

    /// The nodes that are left and connected to `start`, by their distance from it.
    fn rings(&mut self, start: u32) -> Vec<Vec<u32>> {
        let before = self.clock;
        self.clock += 1;
        self.marks[start as usize] = self.clock;
        let (mut rings, mut ring) = (vec![], vec![start]);
        while !ring.is_empty() {
            self.clock += 1;
            let mut next = vec![];
            for &node in &ring {
                for &other in &self.neighbours[node as usize] {
                    if self.marks[other as usize] <= before {
                        self.marks[other as usize] = self.clock;
                        next.push(other);
                    }
                }
            }
            rings.push(std::mem::replace(&mut ring, next));
        }
        rings
    }

    /// Nodes that cut what is connected to `node`, or all of that if it is small or has no cut.
    fn cut_near(&mut self, node: u32, leaf: usize) -> Vec<u32> {
        let outermost = self.rings(node).pop().expect("a node is connected to itself");
        let far = outermost.into_iter().min_by_key(|&node| self.neighbours[node as usize].len());
        let rings = self.rings(far.expect("no ring is empty"));
        let total: usize = rings.iter().map(Vec::len).sum();
        if total <= leaf || rings.len() < 3 {
            return rings.concat();
        }
        let mut inside = 0;
        let rank = |at: usize| {
            inside += rings[at - 1].len();
            let (ring, outside) = (rings[at].len(), total - inside - rings[at].len());
            let is_lopsided = 4 * inside.max(outside) > 3 * total;
            (is_lopsided, ((ring as u64) << 20) / inside.min(outside) as u64, at)
        };
        let (.., best) = (1..rings.len() - 1).map(rank).min().expect("there is an inner ring");
        let outward = self.marks[rings[best + 1][0] as usize];
        let leads_out = |node: &u32| self.neighbours[*node as usize].iter().any(|&n| self.marks[n as usize] == outward);
        rings[best].iter().copied().filter(leads_out).collect()
    }
}
