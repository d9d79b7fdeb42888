//! Gathers and box formats, and the chains of ops that they join without a read-back.

use anyops::ndarray::{Array1, Array2, Array3, Axis, arr0, array, s};
use anyops::{Element, IouOptions, NmsOptions, SoftNmsMethod, Tensor, cpu, f16};
use anyops_synthetic::Generator;

use crate::common::{assert_close, assert_refused, assert_same, both_devices, device};

#[test]
fn rows_of_any_type_and_length_are_gathered_across_buffers() {
    fn check<T: Element + PartialEq>(source: &Array3<T>, rows: &Array1<i32>) {
        let wanted = source.select(Axis(0), &rows.iter().map(|&row| row as usize).collect::<Vec<_>>());
        assert_same(&cpu::gather_rows(source, rows).unwrap(), &wanted);
        both_devices().iter().for_each(|device| assert_same(&device.gather_rows(source, rows).unwrap(), &wanted));
    }
    let mut generator = Generator::new(0);
    for (shape, count) in [((5, 1, 1), 301), ((700, 31, 33), 900), ((4, 0, 3), 2), ((4, 2, 3), 0)] {
        let (source, rows) = (generator.noise(shape), generator.labels(count, shape.0 as i32));
        check(&source, &rows);
        check(&source.mapv(f16::from_f32), &rows);
        check(&source.mapv(|value| (value * 1e9) as i32), &rows);
    }
}

#[test]
fn bad_rows_and_shapes_are_refused_by_name() {
    for (source, row) in [((3, 2), 3), ((3, 2), -1), ((3, 0), 3)] {
        let (source, rows) = (Array2::<f32>::zeros(source), array![0, 2, row, 7]);
        assert_refused(
            device().gather_rows(&source, &rows),
            cpu::gather_rows(&source, &rows),
            &["rows", &format!("entry 2 is {row}")],
        );
    }
    assert_refused(device().gather_rows(&arr0(1), &array![0]), cpu::gather_rows(&arr0(1), &array![0]), &["source"]);
    let (boxes, images) = (Array2::zeros((2, 5)), array![0]);
    assert_refused(device().boxes_from_centres(&boxes), cpu::boxes_from_centres(&boxes), &["boxes", "cx"]);
    let boxes = boxes.slice(s![.., ..4]);
    assert_refused(
        device().boxes_to_rois(&boxes, Some(&images)),
        cpu::boxes_to_rois(&boxes, Some(&images)),
        &["images"],
    );
}

#[test]
fn a_batch_goes_from_centres_to_crops_and_back_in_one_recording() {
    let mut generator = Generator::new(1);
    let (centres, scores) = generator.rotated_detections(900);
    let (centres, images, features) =
        (centres.slice(s![.., ..4]), generator.labels(900, 3), generator.noise((3, 20, 25, 42)));
    let first = || NmsOptions::new(0.7).max_candidates_per_group(200).max_output_per_group(60);
    let second = || NmsOptions::new(0.3).owner(true);
    let pooling = || anyops::RoiAlignOptions::new([7, 7]).spatial_scale(1.0 / 32.0);

    let boxes = cpu::boxes_from_centres(&centres).unwrap();
    let keep = cpu::nms(&boxes, Some(&scores), Some(&images), first()).unwrap().keep;
    let (kept, kept_scores) = (cpu::gather_rows(&boxes, &keep).unwrap(), cpu::gather_rows(&scores, &keep).unwrap());
    let rois = cpu::boxes_to_rois(&kept, Some(&cpu::gather_rows(&images, &keep).unwrap())).unwrap();
    let crops = cpu::roi_align(&features, &rois, pooling()).unwrap();
    let gradient = cpu::roi_align_backward(&crops, features.dim().into(), &rois, pooling()).unwrap();
    let again = cpu::nms(&kept, None, None, second()).unwrap();
    let softly = cpu::soft_nms(&kept, &kept_scores, SoftNmsMethod::Linear).unwrap();
    let ious = cpu::box_iou(&cpu::gather_rows(&kept, &again.keep).unwrap(), &boxes, IouOptions::new()).unwrap();

    for device in both_devices() {
        let (scores, images) = (device.upload(&scores).unwrap(), device.upload(&images).unwrap());
        let mut recording = device.record();
        let boxes = recording.boxes_from_centres(&device.upload(&centres).unwrap()).unwrap();
        let keep = recording.nms(&boxes, Some(&scores), Some(&images), first()).unwrap().keep;
        let [kept, kept_scores] = [&boxes, &scores].map(|source| recording.gather_rows(source, &keep).unwrap());
        let kept_images = recording.gather_rows(&images, &keep).unwrap();
        let rois = recording.boxes_to_rois(&kept, Some(&kept_images)).unwrap();
        let got_crops = recording.roi_align(&device.upload(&features).unwrap(), &rois, pooling()).unwrap();
        let got_gradient = recording.roi_align_backward(&got_crops, features.dim().into(), &rois, pooling()).unwrap();
        let got_again = recording.nms(&kept, None, None, second()).unwrap();
        let got_softly = recording.soft_nms(&kept, &kept_scores, SoftNmsMethod::Linear).unwrap();
        let twice_kept = recording.gather_rows(&kept, &got_again.keep).unwrap();
        let got_ious = recording.box_iou(&twice_kept, &boxes, IouOptions::new()).unwrap();
        recording.finish().unwrap();

        let values = |tensor: &Tensor<i32>| tensor.download().unwrap();
        assert_close(&got_crops.download().unwrap(), &crops.view().into_dyn());
        assert_close(&got_gradient.download().unwrap(), &gradient.view().into_dyn());
        assert_same(&values(&got_again.owner.unwrap()), &again.owner.clone().unwrap().into_dyn());
        assert_same(&values(&got_softly.keep), &softly.keep.view().into_dyn());
        assert_same(&got_ious.download().unwrap(), &ious.view().into_dyn());
    }
}

#[test]
fn a_chain_in_which_nothing_is_kept_ends_empty() {
    let (boxes, scores) = Generator::new(2).detections(50);
    let (boxes, scores) = (device().upload(&boxes).unwrap(), device().upload(&scores).unwrap());
    let mut recording = device().record();
    let keep = recording.nms(&boxes, Some(&scores), None, NmsOptions::new(0.5).score_threshold(2.0)).unwrap().keep;
    let kept = recording.gather_rows(&boxes, &keep).unwrap();
    let rois = recording.boxes_to_rois(&kept, None).unwrap();
    let crops =
        recording.roi_pool(&device().upload(&Generator::new(2).noise((1, 3, 9, 9))).unwrap(), &rois, [7, 7]).unwrap();
    recording.finish().unwrap();
    assert_eq!(crops.download().unwrap().shape(), [0, 3, 7, 7]);
}
