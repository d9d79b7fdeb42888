"""Which modules each set provides, by the names that repositories import them under."""

from __future__ import annotations

from typing import NamedTuple


class Entry(NamedTuple):
    # Each name that we provide, and where it is in `anyops.dropins`: "module:attribute".
    names: dict[str, str]
    # Names that the original has and we lack. They can be imported, and are looked for only when called.
    lacking: tuple[str, ...] = ()
    # Whether other names come from the original module, which is then run on first need.
    falls_back: bool = False
    # If not None, the original runs as usual and only these names change. We stand in for it only if it is absent.
    patches: tuple[str, ...] | None = None
    # Whether every other public name counts as lacking.
    lacks_the_rest: bool = False


def _take(source: str, names: str = "", **renamed: str) -> dict[str, str]:
    pairs = {**{name: name for name in names.split()}, **renamed}
    return {theirs: f"{source}:{ours}" for theirs, ours in pairs.items()}


def _torchvision(functions: str, classes: str = "") -> Entry:
    # Its own classes stay, as they only call the functions. So do their instances and subclasses.
    return Entry(_take("torchvision", f"{functions} {classes}"), patches=tuple(functions.split()))


_TORCHVISION = {
    "torchvision.extension": Entry({}, patches=()),
    "torchvision.ops": _torchvision(
        "roi_align roi_pool nms batched_nms box_iou deform_conv2d", "RoIAlign RoIPool MultiScaleRoIAlign DeformConv2d"
    ),
    "torchvision.ops.boxes": _torchvision("nms batched_nms box_iou"),
    "torchvision.ops.deform_conv": _torchvision("deform_conv2d", "DeformConv2d"),
    "torchvision.ops.poolers": _torchvision("_multiscale_roi_align", "MultiScaleRoIAlign"),
    "torchvision.ops.roi_align": _torchvision("roi_align", "RoIAlign"),
    "torchvision.ops.roi_pool": _torchvision("roi_pool", "RoIPool"),
}


def _numbered(families: str, axes: str) -> str:
    return " ".join(f"{family}{count}d" for family in families.split() for count in axes)


def _spconv_layers(package: str, source: str, convolutions: str, pools: str, modules: str = "") -> dict[str, Entry]:
    containers, tables = f"SparseModule SparseSequential {modules}", "AddTable ConcatTable JoinTable"
    exported = f"{convolutions} {pools} {containers} {tables} ConvAlgo Identity RemoveGrid SparseConvTensor ToDense"
    sizes = "get_conv_output_size get_deconv_output_size"
    native = ("indice_conv", "indice_subm_conv", "indice_inverse_conv", "indice_maxpool", "implicit_gemm")
    return {
        package: Entry(_take(source, exported)),
        f"{package}.conv": Entry(_take(source, f"{convolutions} SparseConvolution")),
        f"{package}.functional": Entry({}, native),
        f"{package}.identity": Entry(_take(source, "Identity")),
        f"{package}.modules": Entry(_take(source, f"{containers} is_spconv_module")),
        f"{package}.ops": Entry(_take(source, f"ConvAlgo get_indice_pairs {sizes}"), native),
        f"{package}.pool": Entry(_take(source, f"{pools} SparseMaxPool")),
        f"{package}.tables": Entry(_take(source, tables)),
    }


_CONVOLUTIONS = "SparseConv SubMConv SparseConvTranspose SparseInverseConv"
_SPCONV = {
    **_spconv_layers(
        "spconv",
        "spconv.v1",
        f"{_numbered(_CONVOLUTIONS, '23')} SparseConv4d SubMConv4d",
        _numbered("SparseMaxPool", "23"),
    ),
    **_spconv_layers(
        "spconv.pytorch",
        "spconv.pytorch",
        _numbered(_CONVOLUTIONS, "1234"),
        f"{_numbered('SparseMaxPool', '1234')} {_numbered('SparseAvgPool', '123')} SparseAvgPool "
        "SparseGlobalAvgPool SparseGlobalMaxPool SparseGlobalMaxOrAvgPool",
        "SparseBatchNorm SparseIdentity SparseReLU SparseSyncBatchNorm assign_name_for_sparse_modules",
    ),
    "spconv.constants": Entry(
        _take(
            "spconv.constants",
            "ALL_WEIGHT_IS_KRSC FILTER_HWIO SAVED_WEIGHT_LAYOUT SPCONV_ALLOW_TF32 SPCONV_DO_SORT SPCONV_FX_TRACE_MODE "
            "SPCONV_USE_DIRECT_TABLE",
        )
    ),
    "spconv.core": Entry(_take("spconv", "ConvAlgo")),
    "spconv.pytorch.core": Entry(_take("spconv.pytorch", "ConvAlgo SparseConvTensor")),
    "spconv.pytorch.hash": Entry(_take("spconv.functional", "HashTable")),
    "spconv.pytorch.utils": Entry(_take("spconv.pytorch", "PointToVoxel gather_features_by_pc_voxel_id")),
    "spconv.utils": Entry(
        _take(
            "spconv.utils",
            "Point2VoxelCPU3d VoxelGenerator VoxelGeneratorV2 points_to_voxel non_max_suppression "
            "non_max_suppression_cpu rotate_non_max_suppression_cpu rbbox_iou rbbox_intersection",
        ),
        (*_numbered("Point2VoxelCPU", "124").split(), *_numbered("Point2VoxelGPU", "1234").split()),
    ),
    "cumm.tensorview": Entry(_take("spconv._voxels", from_numpy="TensorView"), patches=()),
    "cumm.tensorview.gemm": Entry(_take("spconv", "Activation"), patches=()),
    "cumm.core_cc.tensorview_bind": Entry(_take("spconv", "Activation"), patches=()),
    # This one never falls back: running it compiles CUDA.
    "second.core.non_max_suppression.nms_gpu": Entry(
        _take("second", "nms_gpu rotate_nms_gpu rotate_iou_gpu rotate_iou_gpu_eval", nms_gpu_cc="nms_gpu")
    ),
    "second.core.non_max_suppression.nms_cpu": Entry(
        _take("second", "nms_cc rotate_nms_cc"), ("nms_jit", "soft_nms_jit"), falls_back=True
    ),
}
_SPCONV["spconv"].names.update(_take("spconv", "ConvAlgo __version__ SPCONV_VERSION_NUMBERS"))
_SPCONV["spconv.pytorch.tables"].names.update(_take("spconv.pytorch", "AddTableMisaligned"))
_SPCONV["spconv.pytorch.functional"].names.update(
    _take("spconv.functional", "sparse_add", sparse_add_hash_based="sparse_add")
)


def _roi_layers(package: str) -> dict[str, Entry]:
    return {
        package: Entry(_take("roi_layers", "nms roi_align ROIAlign roi_pool ROIPool")),
        f"{package}.nms": Entry(_take("roi_layers", "nms")),
        f"{package}.roi_align": Entry(_take("roi_layers", "roi_align ROIAlign")),
        f"{package}.roi_pool": Entry(_take("roi_layers", "roi_pool ROIPool")),
    }


_BBOX = Entry(_take("cython_boxes", "bbox_overlaps bbox_intersections"))

_FACTORIZABLENET = {
    **_roi_layers("lib.layer_utils.roi_layers"),
    "lib.fast_rcnn.nms_wrapper": Entry(_take("factorizablenet", "nms")),
    "lib.nms.nms_gpu": Entry(_take("factorizablenet", "nms_gpu")),
    "lib.nms.nms_retain_all": Entry(_take("cython_boxes", "nms_retain_all")),
    "lib.roi_align.functions.roi_align": Entry(_take("factorizablenet", RoIAlignFunction="RoIAlign")),
    "lib.roi_align.modules.roi_align": Entry(_take("factorizablenet", "RoIAlign RoIAlignAvg RoIAlignMax")),
    "lib.roi_pooling.functions.roi_pool": Entry(_take("factorizablenet", RoIPoolFunction="RoIPool")),
    "lib.roi_pooling.modules.roi_pool": Entry(_take("factorizablenet", "RoIPool")),
    "lib.utils.cython_bbox": _BBOX,
    "lib.utils.cython_nms": Entry(_take("cython_boxes", "nms nms_new")),
}

_NEURAL_MOTIFS = {
    "lib.draw_rectangles.draw_rectangles": Entry(_take("cython_boxes", "draw_union_boxes")),
    "lib.fpn.box_intersections_cpu.bbox": _BBOX,
    "lib.fpn.nms._ext.nms": Entry(_take("neural_motifs", "nms_apply")),
    "lib.fpn.nms.functions.nms": Entry(_take("neural_motifs", "apply_nms")),
    "lib.fpn.roi_align.functions.roi_align": Entry(_take("neural_motifs", "RoIAlignFunction")),
    "lib.lstm.highway_lstm_cuda.alternating_highway_lstm": Entry(
        _take("neural_motifs", "AlternatingHighwayLSTM block_orthogonal")
    ),
}

_GROUPS = Entry(_take("lietorch", "LieGroup LieGroupParameter RxSO3 SE3 SO3 Sim3 cat stack"))
_LIETORCH = {"lietorch": _GROUPS, "lietorch.groups": _GROUPS}


def _reductions(form: str) -> str:
    return " ".join(form.format(name) for name in ("_sum", "_add", "_mean", "_min", "_max", ""))


_SCATTER_MODULES = {
    "scatter": f"{_reductions('scatter{}')} scatter_mul",
    "segment_coo": f"{_reductions('segment{}_coo')} gather_coo",
    "segment_csr": f"{_reductions('segment{}_csr')} gather_csr",
    "composite": "scatter_softmax scatter_log_softmax scatter_logsumexp scatter_std",
}
_TORCH_SCATTER = {
    "torch_scatter": Entry(_take("torch_scatter", " ".join([*_SCATTER_MODULES.values(), "__version__"]))),
    "torch_scatter.utils": Entry(_take("torch_scatter", "broadcast")),
    **{f"torch_scatter.{module}": Entry(_take("torch_scatter", names)) for module, names in _SCATTER_MODULES.items()},
}


def _pcdet_op(package: str, module: str, names: str, lacking: str = "") -> dict[str, Entry]:
    source = f"openpcdet.{package.rpartition('.')[2]}"
    return {f"pcdet.ops.{package}.{module}": Entry(_take(source, names), tuple(lacking.split()), bool(lacking))}


_WRAPPERS = (
    "ball_query_wrapper farthest_point_sampling_wrapper group_points_wrapper group_points_grad_wrapper "
    "three_nn_wrapper three_interpolate_wrapper three_interpolate_grad_wrapper"
)
_ROTATE_IOU = Entry(_take("second", "rotate_iou_gpu_eval"))
_OPENPCDET = {
    **_SPCONV,
    **_TORCH_SCATTER,
    **_pcdet_op("bev_pool", "bev_pool_ext", "bev_pool_forward bev_pool_backward"),
    **_pcdet_op("ingroup_inds", "ingroup_inds_cuda", "forward"),
    **_pcdet_op(
        "iou3d_nms",
        "iou3d_nms_cuda",
        "nms_gpu nms_normal_gpu boxes_iou_bev_gpu boxes_iou_bev_cpu boxes_overlap_bev_gpu "
        "boxes_aligned_overlap_bev_gpu paired_boxes_overlap_bev_gpu boxes_aligned_iou_bev_cpu",
    ),
    **_pcdet_op(
        "pointnet2.pointnet2_batch",
        "pointnet2_batch_cuda",
        f"{_WRAPPERS} gather_points_wrapper gather_points_grad_wrapper",
    ),
    **_pcdet_op(
        "pointnet2.pointnet2_stack",
        "pointnet2_stack_cuda",
        f"{_WRAPPERS} stack_farthest_point_sampling_wrapper voxel_query_wrapper",
        "vector_pool_wrapper vector_pool_grad_wrapper query_stacked_local_neighbor_idxs_wrapper_stack "
        "query_three_nn_by_stacked_local_idxs_wrapper_stack",
    ),
    **_pcdet_op("roiaware_pool3d", "roiaware_pool3d_cuda", "forward backward points_in_boxes_gpu points_in_boxes_cpu"),
    **_pcdet_op("roipoint_pool3d", "roipoint_pool3d_cuda", "forward"),
    "pcdet.version": Entry(_take("openpcdet", "__version__"), patches=()),
    # These two compile CUDA on import.
    "pcdet.datasets.kitti.kitti_object_eval_python.rotate_iou": _ROTATE_IOU,
    "pcdet.datasets.once.once_eval.iou_utils": _ROTATE_IOU,
    # Every data set imports this one, which needs av2, pandas and an old kornia.
    "pcdet.datasets.argo2.argo2_dataset": Entry({}, ("Argo2Dataset",), falls_back=True),
}

_POINTNET2 = {
    "pointnet2_ops._ext": Entry(
        _take(
            "pointnet2",
            "ball_query furthest_point_sampling gather_points gather_points_grad group_points group_points_grad "
            "three_nn three_interpolate three_interpolate_grad",
        )
    )
}

_ATTENTION = " ".join(
    f"flash_attn{lengths}{packing}_func" for lengths in ("", "_varlen") for packing in ("", "_kvpacked", "_qkvpacked")
)
_FLASH_ATTN = Entry(_take("_flash_attn", _ATTENTION), patches=())

_POINTCEPT = {
    **_SPCONV,
    **_TORCH_SCATTER,
    "flash_attn": _FLASH_ATTN,
    "pointops": Entry(
        _take(
            "pointops",
            "batch2offset offset2batch farthest_point_sampling grouping grouping2 interpolation interpolation2 "
            "knn_query knn_query_and_group query_and_group random_ball_query",
        ),
        tuple(
            "aggregation attention_fusion_step attention_relation_step ball_query ball_query_and_group "
            "subtraction".split()
        ),
        falls_back=True,
    ),
    "torch_cluster": Entry(
        _take("torch_cluster", "__version__ fps grid_cluster knn knn_graph nearest radius radius_graph"),
        ("graclus_cluster", "neighbor_sampler", "random_walk"),
        falls_back=True,
    ),
}

_TRELLIS = {
    **_SPCONV,
    "flash_attn": _FLASH_ATTN,
    "kaolin.utils.testing": Entry(_take("_kaolin", "check_tensor"), patches=()),
}

_DROID_BLOCKS = Entry(_take("droid_slam", "AltCorrBlock CorrBlock CorrSampler"), falls_back=True)
_DROID_SLAM = {
    **_LIETORCH,
    **_TORCH_SCATTER,
    "droid_backends": Entry(
        _take(
            "droid_slam",
            "ba depth_filter frame_distance iproj projmap "
            "corr_index_forward corr_index_backward altcorr_forward altcorr_backward",
        ),
        falls_back=True,
    ),
    "modules.corr": _DROID_BLOCKS,
    "droid_slam.modules.corr": _DROID_BLOCKS,
}

_RAFT_BLOCKS = Entry(_take("raft", "AlternateCorrBlock CorrBlock"), falls_back=True)
_RAFT = {
    "alt_cuda_corr": Entry(_take("droid_slam", forward="altcorr_forward", backward="altcorr_backward")),
    "corr": _RAFT_BLOCKS,
    "core.corr": _RAFT_BLOCKS,
}

_DEFORMABLE_ATTENTION = Entry(_take("deformable_attention", "ms_deform_attn_forward ms_deform_attn_backward"))
# Off CUDA, GroundingDINO and mmcv call this and never reach their extensions.
_BYPASS = "multi_scale_deformable_attn_pytorch"
_ATTENTION_OFF_CUDA = Entry(_take("deformable_attention", _BYPASS), patches=(_BYPASS,))
_GROUNDINGDINO = {
    "groundingdino._C": _DEFORMABLE_ATTENTION,
    "groundingdino.models.GroundingDINO.ms_deform_attn": _ATTENTION_OFF_CUDA,
}

_DCNV2 = Entry(
    _take("dcnv2", "dcn_v2_forward dcn_v2_backward"),
    ("dcn_v2_psroi_pooling_forward", "dcn_v2_psroi_pooling_backward"),
    falls_back=True,
)

_ROI_CALLS = _take("maskrcnn_benchmark", "nms roi_align_forward roi_align_backward roi_pool_forward roi_pool_backward")
_CONVOLUTION_CALLS = _take(
    "deform_conv",
    "deform_conv_forward deform_conv_backward_input deform_conv_backward_parameters "
    "modulated_deform_conv_forward modulated_deform_conv_backward",
)
_MASKRCNN_BENCHMARK = {
    "maskrcnn_benchmark._C": Entry(
        {
            **_ROI_CALLS,
            **_CONVOLUTION_CALLS,
            **_take("maskrcnn_benchmark", "sigmoid_focalloss_forward sigmoid_focalloss_backward"),
        },
        ("deform_psroi_pooling_forward", "deform_psroi_pooling_backward"),
        falls_back=True,
    ),
    "maskrcnn_benchmark.layers.dcn.deform_conv_func": Entry(
        _take("maskrcnn_benchmark", "deform_conv modulated_deform_conv"),
        patches=("deform_conv", "modulated_deform_conv"),
    ),
    "apex.amp": Entry(_take("_apex_amp", "float_function init initialize scale_loss"), patches=()),
}

_MMCV_CALLS = _take(
    "mmcv",
    "get_compiler_version get_compiling_cuda_version ms_deform_attn_forward ms_deform_attn_backward "
    "nms softnms nms_match nms_rotated iou3d_nms3d_forward iou3d_nms3d_normal_forward "
    "bbox_overlaps box_iou_rotated iou3d_boxes_overlap_bev_forward hard_voxelize_forward dynamic_voxelize_forward "
    "roi_align_forward roi_align_backward roi_align_rotated_forward roi_align_rotated_backward",
)
_MMCV = {
    "mmcv._ext": Entry({**_MMCV_CALLS, **_CONVOLUTION_CALLS}, falls_back=True, lacks_the_rest=True),
    "mmcv.ops.multi_scale_deform_attn": _ATTENTION_OFF_CUDA,
}

SETS = {
    "torchvision": _TORCHVISION,
    "spconv": _SPCONV,
    "clocs": _SPCONV,
    "step": _roi_layers("external.maskrcnn_benchmark.roi_layers"),
    "factorizablenet": _FACTORIZABLENET,
    "neural-motifs": _NEURAL_MOTIFS,
    "droid-slam": _DROID_SLAM,
    "lietorch": _LIETORCH,
    "torch-scatter": _TORCH_SCATTER,
    "raft": _RAFT,
    "openpcdet": _OPENPCDET,
    "pointnet2": _POINTNET2,
    "pointcept": _POINTCEPT,
    "trellis": _TRELLIS,
    "deformable-detr": {"MultiScaleDeformableAttention": _DEFORMABLE_ATTENTION},
    "groundingdino": _GROUNDINGDINO,
    "dcnv2": {"_ext": _DCNV2},
    "maskrcnn-benchmark": _MASKRCNN_BENCHMARK,
    "faster-rcnn": {"model._C": Entry(_ROI_CALLS)},
    "mmcv": _MMCV,
}
_OTHER_NAMES = {
    "second": "clocs",
    "droid": "droid-slam",
    "droid-backends": "droid-slam",
    "mask2former": "deformable-detr",
}


def set_named(name: str) -> str:
    """The key in `SETS` of a name as a user spells it."""
    if not isinstance(name, str):
        raise TypeError(f"a set's name must be a string, but is {name!r}")
    plain = name.strip().lower().replace("_", "-")
    plain = _OTHER_NAMES.get(plain, plain)
    if plain not in SETS:
        raise ValueError(f"there is no set of drop-ins named {name!r}; the sets are {', '.join(SETS)}")
    return plain
