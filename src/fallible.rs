//! Host memory that grows with a job. Running out of it is an error, where `std` and ndarray would abort.
//!
//! Filling it item by item can be [interrupted](crate::interrupt).

use std::collections::hash_map::{Entry, HashMap};
use std::hash::Hash;

use bytemuck::Zeroable;
use ndarray::{Array, ArrayRef, Dimension, IntoDimension};

use crate::error::{Error, Result};
use crate::interrupt;

/// How many items are added between two looks for an interruption.
const UNINTERRUPTED: usize = 1024;

/// An empty vector with room for `items`.
pub fn with_capacity<T>(items: usize) -> Result<Vec<T>> {
    let mut list = vec![];
    list.try_reserve_exact(items).map_err(|_| Error::NO_HOST_MEMORY)?;
    Ok(list)
}

/// [`Vec::push`].
#[inline]
pub fn push<T>(list: &mut Vec<T>, item: T) -> Result<()> {
    if list.len() % UNINTERRUPTED == UNINTERRUPTED - 1 {
        interrupt::check()?;
    }
    list.try_reserve(1).map_err(|_| Error::NO_HOST_MEMORY)?;
    list.push(item);
    Ok(())
}

/// [`Iterator::collect`].
pub fn collect<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    try_collect(items.into_iter().map(Ok))
}

/// [`Iterator::collect`], up to the first error.
pub fn try_collect<T>(mut items: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut list = with_capacity(items.size_hint().0)?;
    items.try_for_each(|item| push(&mut list, item?))?;
    Ok(list)
}

/// [`HashMap::entry`].
pub fn entry<K: Eq + Hash, V>(map: &mut HashMap<K, V>, key: K) -> Result<Entry<'_, K, V>> {
    interrupt::check()?;
    map.try_reserve(1).map_err(|_| Error::NO_HOST_MEMORY)?;
    Ok(map.entry(key))
}

/// [`Array::zeros`].
pub fn zeros<T: Zeroable, D: Dimension>(shape: impl IntoDimension<Dim = D>) -> Result<Array<T, D>> {
    let shape = shape.into_dimension();
    let elements = shape.size_checked().and_then(|size| bytemuck::try_zeroed_vec(size).ok());
    Array::from_shape_vec(shape, elements.ok_or(Error::NO_HOST_MEMORY)?).map_err(|_| Error::NO_HOST_MEMORY)
}

/// [`Array::from_shape_fn`].
pub fn array<T, D: Dimension>(
    shape: impl IntoDimension<Dim = D>,
    element: impl FnMut(D::Pattern) -> T,
) -> Result<Array<T, D>> {
    let shape = shape.into_dimension();
    shape.size_checked().ok_or(Error::NO_HOST_MEMORY)?;
    let elements = collect(ndarray::indices(shape.clone()).into_iter().map(element))?;
    Array::from_shape_vec(shape, elements).map_err(|_| Error::NO_HOST_MEMORY)
}

/// [`ArrayRef::mapv`], with a row-major result.
pub fn map<T: Copy, U: Zeroable, D: Dimension>(from: &ArrayRef<T, D>, change: impl Fn(T) -> U) -> Result<Array<U, D>> {
    interrupt::check()?;
    let mut changed = zeros(from.raw_dim())?;
    changed.zip_mut_with(from, |to, &from| *to = change(from));
    Ok(changed)
}

/// A row-major copy.
pub fn copy<T: Copy + Zeroable, D: Dimension>(from: &ArrayRef<T, D>) -> Result<Array<T, D>> {
    map(from, |element| element)
}
