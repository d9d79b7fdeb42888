use std::ops::Range;

use ndarray::{Array1, ArrayRef2};

use super::{FarthestOptions, check};
use crate::error::Result;
use crate::ops::finite_values;
use crate::ops::points::clouds::square_distance;
use crate::{fallible, interrupt};

/// The reference for [`Device::farthest_points`](crate::Device::farthest_points), with the same arguments and errors.
///
/// Each pick looks at every point of its cloud.
pub fn farthest_points(points: &ArrayRef2<f32>, options: impl Into<FarthestOptions>) -> Result<Array1<i32>> {
    let options = options.into();
    let clouds = check(points.shape(), &options, None)?;
    let mut indices = fallible::collect(std::iter::repeat_n(-1, clouds.queries()))?;
    for [rows, samples] in clouds.iter() {
        sample(points, rows, options.min_square_norm, &mut indices[samples])?;
    }
    Ok(indices.into())
}

fn sample(points: &ArrayRef2<f32>, rows: Range<usize>, min_square_norm: f32, picks: &mut [i32]) -> Result<()> {
    let finite_points = rows.filter_map(|row| Some((row, finite_values(&points.row(row))?)));
    let Some(mut pick) = finite_points.clone().next() else { return Ok(()) };
    let candidates = finite_points.filter(|&(_, point)| square_distance(point, [0.0; 3]) >= min_square_norm);
    let candidates = fallible::collect(candidates)?;
    // Whole columns, and distances as their bits, which order alike: the compiler then vectorizes the loop below.
    let column = |axis: usize| fallible::collect(candidates.iter().map(|(_, point)| point[axis]));
    let (xs, ys, zs) = (column(0)?, column(1)?, column(2)?);
    let mut gaps = fallible::collect(candidates.iter().map(|_| i32::MAX))?;
    for done in 0..picks.len() {
        interrupt::check()?;
        picks[done] = pick.0 as i32;
        let mut widest = 0;
        for (gap, ((&x, &y), &z)) in gaps.iter_mut().zip(xs.iter().zip(&ys).zip(&zs)) {
            *gap = (*gap).min(square_distance([x, y, z], pick.1).to_bits().cast_signed());
            widest = widest.max(*gap);
        }
        pick = gaps.iter().position(|&gap| gap == widest).map_or(pick, |place| candidates[place]);
        if widest == 0 {
            // No gap can change any more.
            picks[done + 1..].fill(pick.0 as i32);
            break;
        }
    }
    Ok(())
}
