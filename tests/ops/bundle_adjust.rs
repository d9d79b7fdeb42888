use anyops::ndarray::{Array2, Array3, Array4, Axis, array, s};
use anyops::{BundleOptions, BundleOutput, Device, Error, ErrorKind, cpu};
use anyops_synthetic::{Flight, Generator};
use approx::assert_relative_eq;
use proptest::prelude::*;

use crate::common::{assert_refused, both_devices, device, seeded};

/// A drifted flight, with noisy true flow along some edges.
#[derive(Clone)]
struct Call {
    truth: Flight,
    flight: Flight,
    ii: Vec<usize>,
    jj: Vec<usize>,
    targets: Array4<f32>,
    weights: Array4<f32>,
    eta: Option<Array3<f32>>,
    sensed: Option<Array3<f32>>,
}

type Edges = (Vec<usize>, Vec<usize>);

impl Call {
    fn new(frames: usize, size: [usize; 2], lap: usize, edges: impl FnOnce(&Flight) -> Edges) -> Self {
        let mut generator = Generator::new(0);
        let truth = generator.flight(frames, size, lap);
        let (flight, (ii, jj)) = (generator.drifted(&truth, 0.001), edges(&truth));
        let flow = truth.flow(&ii, &jj);
        let (targets, weights) = (&flow + 0.02 * generator.noise(flow.dim()), 0.6 + 0.4 * generator.noise(flow.dim()));
        let eta = Some(2e-3 + 1e-3 * generator.noise((1, size[0], size[1])));
        Self { truth, flight, ii, jj, targets, weights, eta, sensed: None }
    }

    fn small() -> Self {
        Self::new(6, [7, 9], 40, |flight| flight.edges_within(2.5))
    }

    /// Without a device, the reference.
    fn run(&self, device: Option<&Device>, options: &BundleOptions) -> Result<BundleOutput, Error> {
        let Self { flight: Flight { poses, disps, intrinsics, .. }, ii, jj, targets, weights, .. } = self;
        let (eta, sensed, options) = (self.eta.as_deref(), self.sensed.as_deref(), options.clone());
        match device {
            Some(device) => {
                device.bundle_adjust(poses, disps, intrinsics, ii, jj, targets, weights, eta, sensed, options)
            }
            None => cpu::bundle_adjust(poses, disps, intrinsics, ii, jj, targets, weights, eta, sensed, options),
        }
    }

    /// Compares both devices with the reference, and returns what each of the three found.
    #[track_caller]
    fn compare(&self, options: &BundleOptions) -> [BundleOutput; 3] {
        let wanted = self.run(None, options).unwrap();
        let [first, second] = both_devices().map(|device| self.run(Some(device), options).unwrap());
        for got in [&first, &second] {
            assert_relative_eq!(got.poses, wanted.poses, epsilon = 1e-4, max_relative = 1e-4);
            assert_relative_eq!(got.pose_step, wanted.pose_step, epsilon = 1e-4);
            let is_close = |a: &Array3<f32>, b| a.shape() == Array3::shape(b) && (a - b).iter().all(|x| x.abs() < 1e-4);
            assert!(is_close(&got.disps, &wanted.disps));
            assert_eq!(got.disp_step.is_some(), wanted.disp_step.is_some());
            assert!(got.disp_step.iter().zip(&wanted.disp_step).all(|(got, wanted)| is_close(got, wanted)));
        }
        [wanted, first, second]
    }

    #[track_caller]
    fn assert_refused(&self, options: BundleOptions, words: &[&str]) {
        assert_refused(self.run(Some(device()), &options), self.run(None, &options), words);
    }
}

fn options() -> BundleOptions {
    BundleOptions::new()
}

#[test]
fn recovers_a_path_with_loops_and_repeats_to_the_bit() {
    let mut call = Call::new(130, [6, 8], 65, |flight| flight.edges_within(2.2));
    call.targets = call.truth.flow(&call.ii, &call.jj);
    call.eta = call.eta.map(|eta| eta * 1e-3);
    let options = options().t0(2).iterations(6).ep(1e-6).lm(1e-6);
    let error = |poses: &Array2<f32>| (&call.truth.poses - poses).abs().fold(0.0, |most: f32, &x| most.max(x));
    let found = call.run(Some(device()), &options).unwrap();
    assert!(error(&call.flight.poses) > 0.05 && error(&found.poses) < 2e-3, "{}", error(&found.poses));
    assert!(found == call.run(Some(device()), &options).unwrap());
}

#[test]
#[ignore = "slow: a large solve"]
fn a_factor_that_spans_buffers() {
    // A thin ring with chords all over, whose factor has more than 256 tiles.
    let edges = (0..260).flat_map(|i| [(i, (i + 1) % 260), (i, (i + 40 * (i % 5)) % 260), ((i * 7 + 40) % 260, i)]);
    Call::new(260, [3, 4], 20, |_| edges.unzip()).compare(&options().iterations(1));
}

#[test]
fn arrays_that_span_buffers_in_shuffled_order() {
    // Ten maps fill a buffer, and five edges do.
    let edges = (0..24).map(|edge| edge * 7 % 24).map(|edge| (edge / 2 + edge % 2, edge / 2 + 1 - edge % 2));
    let mut call = Call::new(13, [127, 201], 40, |_| edges.unzip());
    let mut generator = Generator::new(1);
    call.eta = Some(0.2 + 0.1 * generator.noise((13, 127, 201)));
    call.sensed = Some(&call.truth.disps * generator.noise(call.truth.disps.dim()).signum());
    call.compare(&options().iterations(1));
    call.compare(&options().iterations(1).t0(5).motion_only(true));
}

#[test]
fn one_frame_with_many_edges() {
    let edges = (0..1300).map(|edge| (3, edge % 41)).chain((0..41).map(|frame| (frame, 3)));
    Call::new(41, [5, 7], 12, |_| edges.unzip()).compare(&options().iterations(1).lm(1e-2));
}

#[test]
fn the_most_edges_that_may_meet_in_a_frame() {
    let mut call = Call::new(3, [1, 2], 40, |_| (vec![1; 1 << 14], vec![2; 1 << 14]));
    call.weights /= 100.0;
    let [got, wanted] = [Some(device()), None].map(|device| call.run(device, &options().iterations(1)).unwrap());
    assert_relative_eq!(got.poses, wanted.poses, epsilon = 1e-4);
    assert_relative_eq!(got.disps, wanted.disps, epsilon = 1e-4);
    let call = Call::new(3, [1, 1], 40, |_| (vec![1; 16_385], vec![2; 16_385]));
    call.assert_refused(options(), &["meet in one frame", "16384"]);
    assert_eq!(call.run(None, &options()).unwrap_err().kind(), ErrorKind::TooLarge);
}

proptest! {
    #![proptest_config(seeded(24))]

    /// It has stereo edges, repeats, fixed sources and targets, and poses without edges.
    #[test]
    fn any_graph(edges in prop::collection::vec((0..14_usize, 0..14_usize), 0..40), t0 in 0..=14_usize, motion_only: bool) {
        let call = Call::new(16, [5, 6], 14, |_| edges.into_iter().unzip());
        call.compare(&options().t0(t0).t1(14).motion_only(motion_only));
    }
}

#[test]
fn large_steps() {
    let mut call = Call::new(2, [6, 8], 40, |_| (vec![0], vec![1]));
    call.flight.poses.row_mut(1).slice_mut(s![5..]).assign(&array![0.5, 0.866]);
    let [wanted, ..] = call.compare(&options().iterations(1).motion_only(true).ep(1e-3));
    assert!(wanted.pose_step[[0, 5]].abs() > 0.5);
}

#[test]
fn a_failed_solve_moves_only_the_depths() {
    let mut unseen = Call::small();
    for edge in (0..unseen.ii.len()).filter(|&edge| unseen.ii[edge] == 5 || unseen.jj[edge] == 5) {
        unseen.weights.index_axis_mut(Axis(0), edge).fill(0.0);
    }
    let alone = Call::new(6, [7, 9], 40, |_| (vec![0, 1, 2], vec![1, 2, 1]));
    for (call, options) in
        [(unseen, options().ep(0.0)), (alone, options().ep(0.0).t1(6)), (Call::small(), options().ep(-1e3))]
    {
        for found in call.compare(&options) {
            assert!(found.poses == call.flight.poses && found.pose_step.iter().all(|&step| step == 0.0));
            assert!(found.disps != call.flight.disps);
        }
    }
}

#[test]
fn a_pivot_that_is_not_a_number_is_a_failure() {
    let mut call = Call::small();
    call.weights[[4, 1, 2, 3]] = f32::NAN;
    for device in [None, Some(device())] {
        let found = call.run(device, &options()).unwrap();
        assert_eq!(found.poses, call.flight.poses);
        assert_eq!(found.disps.iter().filter(|disp| disp.is_nan()).count(), 1);
    }
}

#[test]
fn empty_calls_change_nothing() {
    for (frames, size) in [(0, [3, 4]), (3, [3, 4]), (3, [0, 4])] {
        let call = Call::new(frames, size, 40, |flight| flight.edges_within(if size[0] == 0 { 2.0 } else { 0.0 }));
        for found in call.compare(&options()) {
            assert!(found.poses == call.flight.poses && found.disps == call.flight.disps);
        }
    }
}

#[test]
fn bad_arguments_are_named() {
    let call = Call::small();
    call.assert_refused(options().t1(5), &["ii", "below t1"]);
    Call::new(6, [2, 2], 40, |_| (vec![0], vec![5])).assert_refused(options().t1(5), &["jj", "entry 0 is 5"]);
    call.assert_refused(options().t1(7), &["t1", "6 poses"]);
    call.assert_refused(options().t0(7), &["t0"]);
    call.assert_refused(options().iterations(0), &["iterations"]);
    call.assert_refused(options().iterations(usize::MAX), &["iterations"]);
    call.assert_refused(options().lm(f32::NAN), &["lm"]);
    Call { eta: None, ..call.clone() }.assert_refused(options(), &["eta"]);
    Call { sensed: Some(Array3::zeros((5, 7, 9))), ..call.clone() }.assert_refused(options(), &["sensor_disps"]);
    Call { weights: Array4::zeros((1, 2, 7, 9)), ..call.clone() }.assert_refused(options(), &["weights"]);
    let other_eta = Call { eta: Some(Array3::zeros((5, 7, 9))), ..call };
    other_eta.assert_refused(options(), &["eta", "[6, 7, 9]"]);
    other_eta.compare(&options().motion_only(true));
}
