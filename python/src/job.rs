//! Ops that share one trip to a device. Nothing here touches Python.

use anyops::case::Case;
use anyops::catalog::{Call, OPS, Role, Run, Value, Values};
use anyops::{Device, Error, Recording};

use crate::arrays::Lent;

type Result<T> = std::result::Result<T, Error>;

pub enum Source {
    Host(Lent),
    /// A tensor on the job's device, or a state.
    Ready(Value<'static>),
    /// An earlier input of the same step.
    Same(usize),
    /// An output of an earlier step.
    Earlier(usize, &'static str),
}

pub struct Step {
    /// Until the step runs, it lacks the shapes that earlier steps give.
    pub call: Call,
    pub is_checked: bool,
    pub inputs: Vec<(&'static str, Source)>,
    /// The outputs that the caller gets.
    pub fetched: Vec<&'static str>,
}

pub struct Job {
    pub steps: Vec<Step>,
    /// Without one, the references run.
    pub device: Option<Device>,
    /// Whether the outputs stay on the device.
    pub stays: bool,
    pub captures: bool,
}

pub struct Done {
    /// Each step's.
    pub outputs: Result<Vec<Values<'static>>>,
    /// The ops that ran.
    pub names: Vec<String>,
    pub cases: Vec<Result<Case>>,
}

impl Job {
    /// `finish` runs a recording and waits for it.
    pub fn run(&mut self, finish: &dyn Fn(Recording) -> Result<()>, names_wanted: bool) -> Done {
        let (mut outputs, mut uploads, mut names) = (vec![], vec![], vec![]);
        let ran = self.run_steps(finish, &mut uploads, &mut outputs, names_wanted.then_some(&mut names));
        let cases = if self.captures { self.cases(&uploads, &outputs, ran.is_ok()) } else { vec![] };
        let fetch = |(step, outputs): (&Step, Values<'static>)| {
            let fetched = outputs.into_iter().filter(|(name, _)| step.fetched.contains(name));
            fetched.map(|(name, value)| Ok((name, if self.stays { value } else { value.downloaded()? }))).collect()
        };
        Done { outputs: ran.and_then(|()| self.steps.iter().zip(outputs).map(fetch).collect()), names, cases }
    }

    fn run_steps(
        &mut self,
        finish: &dyn Fn(Recording) -> Result<()>,
        uploads: &mut Vec<Values<'static>>,
        outputs: &mut Vec<Values<'static>>,
        mut names: Option<&mut Vec<String>>,
    ) -> Result<()> {
        let (device, is_alone) = (self.device.as_ref(), self.steps.len() == 1);
        let mut recording = device.map(Device::record);
        for step in &mut self.steps {
            uploads.push(Vec::with_capacity(step.inputs.len()));
            if !step.is_checked {
                let earlier = step.inputs.iter().filter(|(_, source)| matches!(source, Source::Earlier(..)));
                let shapes: Vec<_> =
                    earlier.map(|(name, source)| (*name, value(step, source, outputs).shape())).collect();
                step.call.shapes.extend(shapes);
                step.call.check(device)?;
            }
            let uploaded = uploads.last_mut().expect("the step has its list");
            if let Some(device) = device {
                for (name, source) in &step.inputs {
                    let are_maps = || step.call.op.inputs.iter().any(|of| of.name == *name && of.role == Role::Maps);
                    let on_device = match source {
                        Source::Host(lent) => lent.value().uploaded(device, lent.is_channels_last && are_maps())?,
                        Source::Same(index) => uploaded[*index].1.clone(),
                        Source::Ready(value) => value.clone(),
                        other => value(step, other, outputs).uploaded(device, false)?,
                    };
                    uploaded.push((*name, on_device));
                }
            }
            let on_host = if device.is_none() { given(step, outputs) } else { vec![] };
            let (inputs, mut steps) = (if device.is_some() { &*uploaded } else { &on_host }, vec![]);
            let finish = Some(finish).filter(|_| is_alone);
            let found =
                Run { call: &step.call, inputs, recording: recording.as_mut(), finish, steps: &mut steps }.outputs()?;
            if let Some(names) = &mut names {
                let own = format!("{}{}", step.call.op.name, if step.call.is_backward { "_backward" } else { "" });
                names.extend(steps.into_iter().map(String::from).chain([own]));
            }
            outputs.push(found);
        }
        recording.map_or(Ok(()), finish)
    }

    /// The steps that were begun. After a failure they expect nothing.
    fn cases(&self, begun: &[Values<'_>], outputs: &[Values<'static>], has_answers: bool) -> Vec<Result<Case>> {
        let steps = self.steps.iter().enumerate().take(begun.len());
        let with_cases = steps.filter(|(_, step)| OPS.iter().any(|op| op.name == step.call.op.name));
        let case = |(index, step): (usize, &Step)| {
            Case::of_call(&step.call, &given(step, outputs), if has_answers { &outputs[index] } else { &[] })
        };
        with_cases.map(case).collect()
    }
}

fn given<'a>(step: &'a Step, earlier: &'a [Values<'static>]) -> Values<'a> {
    step.inputs.iter().map(|(name, source)| (*name, value(step, source, earlier))).collect()
}

fn value<'a>(step: &'a Step, source: &'a Source, earlier: &'a [Values<'static>]) -> Value<'a> {
    match source {
        Source::Host(lent) => lent.value(),
        Source::Ready(value) => value.borrowed(),
        Source::Same(index) => value(step, &step.inputs[*index].1, earlier),
        Source::Earlier(index, wanted) => {
            let found = earlier[*index].iter().find(|(name, _)| name == wanted);
            found.expect("a step gives the outputs that it is asked for").1.borrowed()
        }
    }
}
