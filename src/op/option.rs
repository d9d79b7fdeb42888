//! Options, and the values that a call gives them.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::input::Listing;
use crate::error::{Error, Result, invalid};
use crate::fallible;

/// An option of an op.
#[derive(Clone, Copy)]
pub struct Opt {
    /// Its name.
    pub name: &'static str,
    /// The type of its value, or of each entry.
    pub kind: Kind,
    /// Whether it is a list.
    pub is_list: bool,
    /// Whether a case file groups the list's entries in pairs.
    pub has_pairs: bool,
    /// Whether it may be left out.
    pub is_optional: bool,
    /// What leaving it out means, if a value can say that. For a list, it is each entry.
    pub default: Option<Scalar>,
    /// Whether it may come from a tensor's shape, which is symbolic while PyTorch traces.
    pub is_symbolic: bool,
    /// Whether a case file holds it as a tensor.
    pub is_tensor: bool,
    /// Where PyTorch's schema has it.
    pub listing: Listing,
}

/// The type of an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Kind {
    Flag,
    Int,
    Float,
    Word(&'static [&'static str]),
}

const fn required(name: &'static str, kind: Kind, is_list: bool) -> Opt {
    let listing = Listing::Listed;
    Opt {
        name,
        kind,
        is_list,
        has_pairs: false,
        is_optional: false,
        default: None,
        is_symbolic: false,
        is_tensor: false,
        listing,
    }
}

pub(crate) const fn flag(name: &'static str, default: bool) -> Opt {
    Opt { default: Some(Scalar::Flag(default)), ..required(name, Kind::Flag, false).optional() }
}

pub(crate) const fn int(name: &'static str) -> Opt {
    required(name, Kind::Int, false)
}

pub(crate) const fn ints(name: &'static str) -> Opt {
    required(name, Kind::Int, true)
}

pub(crate) const fn float(name: &'static str) -> Opt {
    required(name, Kind::Float, false)
}

pub(crate) const fn floats(name: &'static str) -> Opt {
    required(name, Kind::Float, true)
}

pub(crate) const fn word(name: &'static str, words: &'static [&'static str]) -> Opt {
    required(name, Kind::Word(words), false)
}

impl Opt {
    pub(crate) const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// Gives a number its default, or a word the one at this place.
    pub(crate) const fn or(self, default: f64) -> Self {
        let default = match self.kind {
            Kind::Float => Scalar::Float(default),
            Kind::Word(words) => Scalar::Word(words[default as usize]),
            _ => Scalar::Int(default as i128),
        };
        Self { default: Some(default), ..self.optional() }
    }

    /// Makes the first word the default.
    pub(crate) const fn or_first(self) -> Self {
        self.or(0.0)
    }

    pub(crate) const fn listing(self, listing: Listing) -> Self {
        Self { listing, ..self }
    }

    /// The value that a text stands for.
    pub fn word(&self, text: &str) -> Result<Scalar> {
        let Kind::Word(words) = self.kind else { return Err(self.refuse(format_args!("{text:?}"))) };
        let known = words.iter().find(|&&word| word == text).map(|word| Scalar::Word(word));
        known.ok_or_else(|| self.refuse(format_args!("{text:?}")))
    }

    /// The error for a value of another type.
    pub fn refuse(&self, value: impl Display) -> Error {
        let wanted = match (self.kind, self.is_list) {
            (Kind::Flag, _) => "true or false".into(),
            (Kind::Word(words), _) => words.join(" or "),
            (Kind::Int, false) => "a whole number".into(),
            (Kind::Int, true) => "a list of whole numbers".into(),
            (Kind::Float, false) => "a number".into(),
            (Kind::Float, true) => "a list of numbers".into(),
        };
        invalid!("the option {} must be {wanted}, but is {value}", self.name)
    }

    pub(super) fn takes(&self, setting: &Setting) -> bool {
        let fits = |scalar: &Scalar| match (self.kind, scalar) {
            (Kind::Word(words), Scalar::Word(word)) => words.contains(word),
            (Kind::Flag, Scalar::Flag(_)) | (Kind::Int | Kind::Float, Scalar::Int(_)) => true,
            (kind, scalar) => kind == Kind::Float && matches!(scalar, Scalar::Float(_)),
        };
        match setting {
            Setting::One(scalar) => fits(scalar),
            Setting::List(scalars) => self.is_list && scalars.iter().all(fits),
            Setting::Indices(_) => self.is_tensor,
        }
    }
}

/// One value of a [`Kind`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Scalar {
    Flag(bool),
    Int(i128),
    Float(f64),
    Word(&'static str),
}

/// The value of an option. It displays as JSON.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Setting {
    One(Scalar),
    List(Vec<Scalar>),
    /// A list that came as an array, and may have millions of entries.
    Indices(Arc<Vec<usize>>),
}

impl Setting {
    /// The value of an option that [is a tensor](Opt::is_tensor).
    pub fn indices(name: &str, numbers: impl Iterator<Item = i64> + Clone) -> Result<Self> {
        if let Some((entry, number)) = numbers.clone().enumerate().find(|&(_, number)| usize::try_from(number).is_err())
        {
            return Err(invalid!("{name} must hold indices from 0 up, but entry {entry} is {number}"));
        }
        Ok(Self::Indices(Arc::new(fallible::collect(numbers.map(|number| number as usize))?)))
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Flag(flag) => write!(f, "{flag}"),
            Self::Int(number) => write!(f, "{number}"),
            // JSON has no infinity, but this number rounds to it in an f32.
            Self::Float(number) if number.is_infinite() => write!(f, "{:?}", 1e39_f64.copysign(number)),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Word(word) => write!(f, "{word:?}"),
        }
    }
}

impl Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(scalar) => write!(f, "{scalar}"),
            Self::Indices(indices) => write!(f, "{indices:?}"),
            Self::List(scalars) => {
                write!(f, "[{}]", scalars.iter().map(Scalar::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// A type in which an op takes an option.
pub(crate) trait FromSetting: Sized {
    fn from_setting(setting: &Setting) -> Option<Self>;
}

macro_rules! scalars {
    ($($type:ty: $($pattern:pat => $value:expr),+;)+) => {$(
        impl FromSetting for $type {
            fn from_setting(setting: &Setting) -> Option<Self> {
                match *setting {
                    $(Setting::One($pattern) => $value,)+
                    _ => None,
                }
            }
        }
    )+};
}

scalars! {
    bool: Scalar::Flag(flag) => Some(flag);
    usize: Scalar::Int(number) => number.try_into().ok();
    i32: Scalar::Int(number) => number.try_into().ok();
    f32: Scalar::Int(number) => Some(number as f32), Scalar::Float(number) => Some(number as f32);
    &'static str: Scalar::Word(word) => Some(word);
}

impl<T: FromSetting> FromSetting for Vec<T> {
    fn from_setting(setting: &Setting) -> Option<Self> {
        let entry = |scalar| T::from_setting(&Setting::One(scalar));
        match setting {
            Setting::One(_) => None,
            Setting::List(scalars) => scalars.iter().copied().map(entry).collect(),
            Setting::Indices(indices) => indices.iter().map(|&index| entry(Scalar::Int(index as i128))).collect(),
        }
    }
}

macro_rules! settings {
    ($($type:ty: $variant:ident),+) => {$(
        impl From<$type> for Setting {
            fn from(value: $type) -> Self {
                Self::One(Scalar::$variant(value.into()))
            }
        }

        impl<const N: usize> From<[$type; N]> for Setting {
            fn from(values: [$type; N]) -> Self {
                Self::List(values.map(|value| Scalar::$variant(value.into())).into())
            }
        }
    )+};
}

settings!(bool: Flag, i32: Int, f64: Float, &'static str: Word);
