//! An op's names, types and functions, and what those functions take.

use super::input::{Input, Listing, Role, input};
use super::option::{Opt, Setting};
use super::sample::{Draw, Sample};
use super::size::Size;
use super::value::{Value, Values};
use crate::error::Result;
use crate::runtime::{Device, Recording};

/// One body for both a recording and the reference.
type Body = fn(&mut Run<'_>) -> Result<Values<'static>>;

/// All that case files, the command line, Python and the tests know of an op.
pub struct Op {
    /// Its name in case files and in `torch.ops.anyops`.
    pub name: &'static str,
    /// In the order of PyTorch's schema, like the options and the outputs.
    pub inputs: &'static [Input],
    /// Its options.
    pub options: &'static [Opt],
    /// Its outputs.
    pub outputs: &'static [Output],
    /// Refuses all that shapes and options can tell, and with a device what is past its limits too.
    pub check: fn(&Call, Option<&Device>) -> Result<()>,
    /// The shape of each output that is an array.
    pub shapes: fn(&Call) -> Result<Vec<Vec<Size>>>,
    /// Computes the outputs.
    pub run: Body,
    /// Its backward pass.
    pub backward: Option<Backward>,
    /// Small calls that reach each of its options. Their `f16` forms and backward passes follow from them.
    pub samples: fn(&mut Draw) -> Vec<Sample>,
    /// Whether the data may decide the length of an output.
    pub is_counted: bool,
    /// Whether autocast lowers its features, as it does for matrix products.
    pub is_product: bool,
    /// Whether PyTorch has it as a custom op.
    pub listing: Listing,
}

impl Op {
    /// What a description need not say.
    pub(crate) const USUAL: Self = Self {
        name: "",
        inputs: &[],
        options: &[],
        outputs: &[],
        check: |_, _| Ok(()),
        shapes: |_| Ok(vec![]),
        run: |_| Ok(vec![]),
        backward: None,
        samples: |_| vec![],
        is_counted: false,
        is_product: false,
        listing: Listing::Listed,
    };

    /// What a pass takes. A backward pass takes the outputs' gradients, the inputs, and the saved outputs.
    pub fn inputs_of(&self, is_backward: bool) -> impl Iterator<Item = Input> {
        let outputs = if is_backward { self.outputs } else { &[] };
        let gradients = outputs.iter().filter_map(|output| Some(input(output.gradient?, Role::Features)));
        let saved = outputs.iter().filter(|output| output.is_saved).map(|output| {
            input(output.name, if matches!(output.like, Like::Input(_)) { Role::Features } else { Role::Integers })
        });
        gradients.chain(self.inputs.iter().copied()).chain(saved)
    }
}

/// How gradients are found.
#[derive(Clone, Copy)]
pub struct Backward {
    /// Computes the gradients that are wanted, each under its input's name.
    pub run: Body,
    /// Whether that reads the inputs that get gradients, and not only their shapes. Only words among the options may decide.
    pub reads_values: fn(&Call) -> bool,
}

/// One pass of an op, with its options and the shapes of its inputs.
#[derive(Clone)]
pub struct Call {
    /// The op.
    pub op: &'static Op,
    /// Whether this is its backward pass.
    pub is_backward: bool,
    /// Whether its features are `f16`.
    pub is_half: bool,
    /// Each input that is given. The entries of a list share a name.
    pub shapes: Vec<(&'static str, Vec<usize>)>,
    /// The outputs to compute or, in a backward pass, the inputs whose gradients are. An op may give more.
    pub wanted: Vec<&'static str>,
    pub(super) settings: Vec<(&'static Opt, Setting)>,
}

/// A call with its data, and where it runs.
pub struct Run<'a> {
    /// It must have passed its check.
    pub call: &'a Call,
    /// They are all on the recording's device, or all on the host.
    pub inputs: &'a [(&'static str, Value<'a>)],
    /// Without one, the reference runs.
    pub recording: Option<&'a mut Recording>,
    /// If present, the op may finish what it has recorded with this, to learn a length before it goes on.
    pub finish: Option<&'a dyn Fn(Recording) -> Result<()>>,
    /// The op adds the name of any other op that it runs.
    pub steps: &'a mut Vec<&'static str>,
}

/// What an op gives.
#[derive(Clone, Copy)]
pub struct Output {
    /// Its name.
    pub name: &'static str,
    /// Its type.
    pub like: Like,
    /// The name under which the backward pass takes its gradient.
    pub gradient: Option<&'static str>,
    /// Whether the backward pass takes the output itself.
    pub is_saved: bool,
    /// Whether a call's output only repeats an input, which a custom op may not do: PyTorch then gets no rows.
    pub repeats_input: fn(&Call) -> bool,
    /// Whether PyTorch's schema has it.
    pub listing: Listing,
}

pub(crate) const fn output(name: &'static str, like: Like) -> Output {
    Output { name, like, gradient: None, is_saved: false, repeats_input: |_| false, listing: Listing::Listed }
}

impl Output {
    pub(crate) const fn gradient(self, name: &'static str) -> Self {
        Self { gradient: Some(name), ..self }
    }

    pub(crate) const fn listing(self, listing: Listing) -> Self {
        Self { listing, ..self }
    }
}

/// The type of an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Like {
    /// That of the named input.
    Input(&'static str),
    /// `f32`, whatever the inputs are.
    Floats,
    /// `i32`.
    Integers,
    /// `i32` that index an input, and that Python therefore gets as `int64`.
    Rows,
    /// No array, but what a later op takes as [`Role::State`].
    State,
    /// No array, but what a later op takes as [`Role::Memo`].
    Memo,
}
