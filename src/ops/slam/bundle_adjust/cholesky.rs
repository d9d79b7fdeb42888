//! The reference's solver: Cholesky's method, row by row, in the poses' own order.

use std::collections::BTreeMap;

use ndarray::{Array1, s};

use crate::error::Result;
use crate::{fallible, interrupt};

/// The blocks of a symmetric matrix on and below its diagonal that are not empty, by row and column.
pub type Blocks = BTreeMap<[usize; 2], [[f64; 6]; 6]>;

/// Solves `(S + ep + lm·diag(S))·x = g`. There is no solution if a pivot is not above 0.
pub fn solve(blocks: &Blocks, mut x: Array1<f64>, lm: f64, ep: f64) -> Result<Option<Array1<f64>>> {
    // Each row of the factor: its first column that is not empty, and its entries from there to the diagonal.
    let mut factor: Vec<(usize, Array1<f64>)> = fallible::with_capacity(x.len())?;
    for n in 0..x.len() {
        let own = blocks.range([n / 6, 0]..=[n / 6, n / 6]);
        let first = 6 * own.clone().next().map_or(n / 6, |(&[_, column], _)| column);
        let mut row: Array1<f64> = fallible::zeros(n + 1 - first)?;
        for (&[_, block_column], block) in own {
            (6 * block_column..=n).zip(block[n % 6]).for_each(|(column, entry)| row[column - first] = entry);
        }
        let diagonal = row[n - first];
        for (m, (start, above)) in factor.iter().enumerate().skip(first) {
            interrupt::check()?;
            let shared = first.max(*start);
            let known = row.slice(s![shared - first..m - first]).dot(&above.slice(s![shared - start..m - start]));
            row[m - first] = (row[m - first] - known) / above[m - start];
        }
        let left = row.slice(s![..n - first]);
        let pivot = diagonal + ep + lm * diagonal - left.dot(&left);
        if pivot.is_nan() || pivot <= 0.0 {
            return Ok(None);
        }
        x[n] = (x[n] - left.dot(&x.slice(s![first..n]))) / pivot.sqrt();
        row[n - first] = pivot.sqrt();
        factor.push((first, row));
    }
    for (n, (first, row)) in factor.iter().enumerate().rev() {
        let solved = x[n] / row[n - first];
        x[n] = solved;
        x.slice_mut(s![*first..n]).scaled_add(-solved, &row.slice(s![..n - first]));
    }
    Ok(Some(x))
}
