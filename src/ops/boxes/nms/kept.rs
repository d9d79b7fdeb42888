//! How the reference passes over the kept boxes that cannot suppress a candidate. It never decides anything else.

use std::ops::Range;

use crate::error::Result;
use crate::fallible;

const LEAF: usize = 8;

/// The upright box around some boxes, as `x1 y1 x2 y2`, and the least and the most of their areas.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub corners: [f32; 4],
    pub areas: [f32; 2],
}

impl Bounds {
    fn join(self, other: Self) -> Self {
        let side = |at: usize| if at < 2 { f32::min } else { f32::max }(self.corners[at], other.corners[at]);
        let areas = [self.areas[0].min(other.areas[0]), self.areas[1].max(other.areas[1])];
        Self { corners: std::array::from_fn(side), areas }
    }

    /// No box within these bounds has a higher IoU with the one box in `one`. It is NaN if none has an IoU at all.
    fn most_iou(&self, one: &Self, offset: f32) -> f32 {
        let ([a, b], area) = ([self.corners, one.corners], one.areas[0]);
        let common = |axis: usize| ((a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])) + offset).max(0.0);
        let intersection = (common(0) * common(1)).min(area).min(self.areas[1]);
        match () {
            _ if area == 0.0 && self.areas == [0.0; 2] => f32::NAN,
            // The factor is more than all the roundings, and the term more than any that underflow.
            _ if intersection > 0.0 => (intersection / area.max(self.areas[0]) * 1.0001 + f32::MIN_POSITIVE).min(1.0),
            _ => 0.0,
        }
    }
}

/// Some boxes, halved again and again along the coordinate in which they differ most.
struct Tree {
    bounds: Bounds,
    /// The lowest position of its boxes.
    first: usize,
    below: Below,
}

enum Below {
    Positions(Vec<usize>),
    Halves(Vec<Tree>),
}

impl Tree {
    fn new(boxes: &mut [(usize, Bounds)]) -> Result<Self> {
        let bounds = boxes.iter().fold(boxes[0].1, |all, (_, one)| all.join(*one));
        let first = boxes.iter().fold(usize::MAX, |first, &(position, _)| first.min(position));
        if boxes.len() <= LEAF {
            let positions = fallible::collect(boxes.iter().map(|&(position, _)| position))?;
            return Ok(Self { bounds, first, below: Below::Positions(positions) });
        }
        let spread = |side: usize| {
            boxes.iter().map(|(_, one)| (one.corners[side] - bounds.corners[side]).abs()).fold(0.0, f32::max)
        };
        let spreads = [0, 1, 2, 3].map(spread);
        let side = (1..4).fold(0, |widest, side| if spreads[side] > spreads[widest] { side } else { widest });
        let middle = boxes.len() / 2;
        boxes.select_nth_unstable_by(middle, |a, b| a.1.corners[side].total_cmp(&b.1.corners[side]));
        let (low, high) = boxes.split_at_mut(middle);
        Ok(Self { bounds, first, below: Below::Halves(fallible::collect([Self::new(low)?, Self::new(high)?])?) })
    }

    /// Lowers `best` to the first position that `suppresses`.
    fn search(&self, best: &mut usize, may_suppress: &impl Fn(&Bounds) -> bool, suppresses: &impl Fn(usize) -> bool) {
        if self.first >= *best || !may_suppress(&self.bounds) {
            return;
        }
        match &self.below {
            Below::Positions(positions) => {
                *best = positions.iter().copied().filter(|&at| suppresses(at)).fold(*best, usize::min)
            }
            Below::Halves(halves) => {
                let earlier = usize::from(halves[1].first < halves[0].first);
                [earlier, 1 - earlier].into_iter().for_each(|half| halves[half].search(best, may_suppress, suppresses));
            }
        }
    }
}

/// Trees over consecutive runs of a growing list of boxes. Runs of equal length merge, so there are few.
#[derive(Default)]
pub struct Forest {
    trees: Vec<Tree>,
    /// The boxes that the trees hold.
    length: usize,
}

impl Forest {
    /// Takes note that the list is now `length` long. The newest boxes stay out of the trees until they are a `run`.
    pub fn grow_to(&mut self, length: usize, run: usize, bounds_at: impl Fn(usize) -> Bounds) -> Result<()> {
        if length == self.length + run {
            let start = length - (1 << length.trailing_zeros());
            self.trees.retain(|tree| tree.first < start);
            let mut boxes = fallible::collect((start..length).map(|at| (at, bounds_at(at))))?;
            fallible::push(&mut self.trees, Tree::new(&mut boxes)?)?;
            self.length = length;
        }
        Ok(())
    }

    /// The first of `length` boxes that suppresses a candidate. `first_among` finds it by looking at each of a range.
    pub fn first_against(
        &self,
        length: usize,
        (candidate, offset): (Bounds, f32),
        passes: impl Fn(f32) -> bool,
        first_among: impl Fn(Range<usize>) -> Option<usize>,
    ) -> Option<usize> {
        let mut best = length;
        for tree in &self.trees {
            let may_suppress = |bounds: &Bounds| passes(bounds.most_iou(&candidate, offset));
            tree.search(&mut best, &may_suppress, &|at| first_among(at..at + 1).is_some());
        }
        if best < length { Some(best) } else { first_among(self.length..length) }
    }
}
