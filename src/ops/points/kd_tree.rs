//! How the references search: a k-d tree that gives its items in ascending order of any measure, on demand.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use ndarray::ArrayRef2;

use super::clouds::square_distance;
use crate::error::Result;
use crate::ops::finite_values;
use crate::{fallible, interrupt};

/// An upright box around one item or several, and the lowest of their rows.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub low: [f32; 3],
    pub high: [f32; 3],
    pub row: u32,
}

impl Bounds {
    /// As rounding is monotonic, no point within has a lower square distance.
    pub fn square_distance(&self, point: [f32; 3]) -> f32 {
        square_distance(point, [0, 1, 2].map(|axis| point[axis].max(self.low[axis]).min(self.high[axis])))
    }

    pub fn holds(&self, point: [f32; 3]) -> bool {
        (0..3).all(|axis| self.low[axis] <= point[axis] && point[axis] <= self.high[axis])
    }

    fn join(self, other: Self) -> Self {
        let low = [0, 1, 2].map(|axis| self.low[axis].min(other.low[axis]));
        let high = [0, 1, 2].map(|axis| self.high[axis].max(other.high[axis]));
        Self { low, high, row: self.row.min(other.row) }
    }
}

/// A node is a range of the items, and its children are its halves.
pub struct KdTree {
    items: Vec<Bounds>,
    /// The bounds of each node of several items, at its middle.
    nodes: Vec<Bounds>,
}

fn middle(node: &Range<usize>) -> usize {
    node.start.midpoint(node.end)
}

impl KdTree {
    pub fn new(items: impl Iterator<Item = Bounds>) -> Result<Self> {
        let items = fallible::collect(items)?;
        let mut tree = Self { nodes: fallible::collect(items.iter().copied())?, items };
        tree.split(0..tree.items.len())?;
        Ok(tree)
    }

    /// The tree of the finite points among `rows`.
    pub fn of_points(points: &ArrayRef2<f32>, rows: Range<usize>) -> Result<Self> {
        let item =
            |row| finite_values(&points.row(row)).map(|point| Bounds { low: point, high: point, row: row as u32 });
        Self::new(rows.filter_map(item))
    }

    fn split(&mut self, node: Range<usize>) -> Result<()> {
        let (middle, items) = (middle(&node), &mut self.items[node.clone()]);
        let [first, rest @ ..] = &*items else { return Ok(()) };
        if rest.is_empty() {
            return Ok(());
        }
        interrupt::check()?;
        let bounds = rest.iter().copied().fold(*first, Bounds::join);
        self.nodes[middle] = bounds;
        let side = |axis: usize| bounds.high[axis] - bounds.low[axis];
        let axis = [1, 2].into_iter().fold(0, |longest, axis| if side(axis) > side(longest) { axis } else { longest });
        let place = |item: &Bounds| item.low[axis].midpoint(item.high[axis]);
        items.select_nth_unstable_by(middle - node.start, |a, b| place(a).total_cmp(&place(b)));
        self.split(node.start..middle)?;
        self.split(middle..node.end)
    }

    /// The measure and row of each item that has a measure, in ascending order of the two.
    ///
    /// Bounds that hold such an item must have a measure too, and no greater a one.
    pub fn ascending<M: Ord>(&self, measure: impl Fn(&Bounds) -> Option<M>) -> impl Iterator<Item = (M, usize)> {
        let entry = move |node: Range<usize>| {
            let bounds = if node.len() > 1 { &self.nodes[middle(&node)] } else { self.items.get(node.start)? };
            Some(Reverse((measure(bounds)?, bounds.row, node.start as u32, node.end as u32)))
        };
        let mut queue = BinaryHeap::from_iter(entry(0..self.items.len()));
        std::iter::from_fn(move || {
            loop {
                let Reverse((measure, row, start, end)) = queue.pop()?;
                let node = start as usize..end as usize;
                if node.len() == 1 {
                    return Some((measure, row as usize));
                }
                queue.extend([node.start..middle(&node), middle(&node)..node.end].into_iter().filter_map(&entry));
            }
        })
    }

    /// The rows of the items whose bounds pass a test, ascending.
    pub fn rows_where(&self, test: impl Fn(&Bounds) -> bool) -> impl Iterator<Item = usize> {
        self.ascending(move |bounds| test(bounds).then_some(())).map(|((), row)| row)
    }
}
