# Fine-tunes the bundled fire and smoke detector on your labels, and on the false alarms that it
# raises on your fire-free images. To go on from another model, name it as `load_from` and `miner`.

_base_ = "compact.py"

load_from = "compact"
keep_classes = True  # also those of the starting model that your data does not label
# A few photos must not change what the model knows of other places, so the run is short, and the
# scene detector trains only its last layer of scores.
model = dict(
    backbone=dict(pretrained=False, norm_eval=True),
    scene_detector=dict(backbone=dict(pretrained=False, frozen_index=11)),
)
train_dataloader = dict(dataset=dict(repeat_share=0.4))
optim_wrapper = dict(
    optimizer=dict(lr=1e-4),
    paramwise_cfg=dict(
        custom_keys={
            "scene_detector": dict(lr_mult=0),
            "scene_detector.neck.context": dict(lr_mult=0),
            "scene_detector.bbox_head.scores": dict(lr_mult=3),
        }
    ),
)
