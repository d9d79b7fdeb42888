//! A case's inputs and options, as the types that an op takes.

use half::f16;
use ndarray::{ArrayView, ArrayViewD, CowArray, Dimension};
use serde::de::DeserializeOwned;

use super::value::{Value, dtype_of};
use super::{Case, EXPECTED};
use crate::element::Element;
use crate::error::{Result, invalid, require};

/// The names that an op knows. An input that ends in `.N` stands for `.0`, `.1` and so on.
pub(super) struct Signature {
    pub inputs: &'static [&'static str],
    pub options: &'static [&'static str],
}

pub(super) struct Arguments<'a> {
    case: &'a Case,
    options: serde_json::Map<String, serde_json::Value>,
}

impl<'a> Arguments<'a> {
    /// Refuses unknown names first: a misspelt one explains a missing one.
    pub fn new(case: &'a Case, signature: &Signature) -> Result<Self> {
        let (op, text) = (case.op(), case.options());
        let options: serde_json::Map<_, _> = serde_json::from_str(text)
            .map_err(|error| invalid!("options must be a JSON object, but are {text}: {error}"))?;
        if let Some(name) = options.keys().find(|name| !signature.options.contains(&name.as_str())) {
            return Err(invalid!("{op} has no option {name:?}; its options are {}", listed(signature.options)));
        }
        let is_known = |name: &str| match name.rsplit_once('.') {
            Some((list, index)) if index.parse::<u32>().is_ok_and(|number| number.to_string() == index) => {
                signature.inputs.contains(&format!("{list}.N").as_str())
            }
            Some(_) => false,
            None => signature.inputs.contains(&name),
        };
        if let Some(name) = case.tensors.keys().find(|name| !name.starts_with(EXPECTED) && !is_known(name)) {
            return Err(invalid!("{op} has no input {name:?}; its inputs are {}", listed(signature.inputs)));
        }
        Ok(Self { case, options })
    }

    /// `null` counts as left out.
    pub fn option<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.options.get(name) else { return Ok(None) };
        serde_json::from_value(value.clone()).map_err(|error| invalid!("the option {name} cannot be {value}: {error}"))
    }

    pub fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.option(name)?.ok_or_else(|| invalid!("{} needs the option {name}", self.case.op()))
    }

    /// Applies one of an op's option setters, if the case has that option.
    pub fn set<O, T: DeserializeOwned>(&self, options: O, name: &str, setter: impl FnOnce(O, T) -> O) -> Result<O> {
        Ok(match self.option(name)? {
            Some(value) => setter(options, value),
            None => options,
        })
    }

    /// An option that is one of a few words.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(word) = self.option::<String>(name)? else { return Ok(None) };
        let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(" or ");
        let chosen = choices.iter().find(|(known, _)| *known == word);
        chosen
            .map(|&(_, value)| Some(value))
            .ok_or_else(|| invalid!("the option {name} must be {}, but is {word:?}", words()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.case.tensors.contains_key(name)
    }

    pub fn is_f16(&self, name: &str) -> bool {
        self.case.input(name).is_some_and(|value| value.dtype == dtype_of::<f16>())
    }

    pub fn value(&self, name: &str) -> Result<&'a Value> {
        self.case.input(name).ok_or_else(|| invalid!("{} needs the input {name}", self.case.op()))
    }

    pub fn input<T: Element, D: Dimension>(&self, name: &str) -> Result<ArrayView<'a, T, D>> {
        let value = self.value(name)?;
        with_rank(name, value.view().ok_or_else(|| invalid!("{name} must be {}, but is {value:?}", dtype_of::<T>()))?)
    }

    /// The inputs `list.0`, `list.1` and so on. There must be at least one, and no gap.
    pub fn inputs<T: Element, D: Dimension>(&self, list: &str) -> Result<Vec<ArrayView<'a, T, D>>> {
        let prefix = format!("{list}.");
        let count = self.case.tensors.keys().filter(|name| name.starts_with(&prefix)).count();
        (0..count.max(1)).map(|index| self.input(&format!("{prefix}{index}"))).collect()
    }

    /// An input that the file may hold as I32 or, as PyTorch saves indices, as I64.
    pub fn integers<D: Dimension>(&self, name: &str) -> Result<CowArray<'a, i32, D>> {
        let value = self.value(name)?;
        let Some(wide) = value.view_i64() else {
            require!(value.dtype == dtype_of::<i32>(), "{name} must be I32 or I64, but is {value:?}");
            return self.input(name).map(CowArray::from);
        };
        if let Some(number) = wide.iter().find(|&&number| i32::try_from(number).is_err()) {
            return Err(invalid!("{name} must hold numbers that fit 32 bits, but has {number}"));
        }
        Ok(with_rank(name, wide)?.mapv(|number| number as i32).into())
    }
}

fn listed(names: &[&str]) -> String {
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

pub(super) fn with_rank<'a, T, D: Dimension>(name: &str, array: ArrayViewD<'a, T>) -> Result<ArrayView<'a, T, D>> {
    let (shape, rank) = (array.shape().to_vec(), D::NDIM.unwrap_or_default());
    array.into_dimensionality().map_err(|_| invalid!("{name} must be {rank}-dimensional, but has the shape {shape:?}"))
}
