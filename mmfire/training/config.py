"""Reading a config, applying the user's options to it, and refusing settings that nothing reads."""

import copy
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.utils import import_modules_from_strings

from mmfire.bundled import config_path
from mmfire.compat.configs import allow_package_configs
from mmfire.errors import MmfireError
from mmfire.training.kinds import kind_of

# The sections that mmfire or mmengine's Runner reads, although the recipe leaves them out.
_OPTIONAL_SECTIONS = """
    most_false_alarms keep_classes prepare_openvino device work_dir load_from resume launcher
    custom_hooks custom_imports experiment_name auto_scale_lr compile sync_bn model_wrapper_cfg
    find_unused_parameters data_preprocessor activation_checkpointing efficient_conv_bn_eval
"""
# Most sections go to a constructor, which refuses a key that it does not know. These do not.
_UNCHECKED_SECTIONS = (
    "model.train_cfg",
    "model.test_cfg",
    "optim_wrapper.paramwise_cfg",
    "env_cfg",
)
# The keys that may be added inside those sections, by the name of the dict that holds them.
_OPTIONAL_KEYS = {
    "test_cfg": "nms_pre min_bbox_size vote_iou",
    "rpn": "nms_post min_bbox_size debug",
    "rpn_proposal": "nms_post min_bbox_size",
    "rcnn": "debug",
    "nms": """iou_threshold method sigma min_score score_threshold max_num offset split_thr
        class_agnostic""",
    "paramwise_cfg": """custom_keys bias_lr_mult bias_decay_mult norm_decay_mult flat_decay_mult
        dwconv_decay_mult dcn_offset_lr_mult bypass_duplicate decay_rate decay_type num_layers""",
    "env_cfg": "cudnn_benchmark mp_cfg resource_limit",
}
_FREE_DICTS = ("custom_keys", "dist_cfg", "mp_cfg")  # any key is valid in them


def load_config(
    path: Path, options: Mapping[str, Any] | None = None, imports: bool = True
) -> Config:
    """Read a config and apply `options`, whose keys are dotted paths such as "randomness.seed".

    With `imports`, the modules that register the config's types are imported too.
    """
    cfg = read_config(path)
    if "data" not in cfg or "model" not in cfg:
        raise MmfireError(f"{path} needs a `model`, and a base such as mmfire::_base_/recipe.py")
    _refuse_misspelt_keys(cfg, path)
    _apply_options(cfg, options or {})
    # A list replaces its base's, so a user who names a module would otherwise lose mmfire's.
    named = cfg.get("custom_imports", {}).get("imports", [])
    modules = dict.fromkeys(["mmfire.registry", *([named] if isinstance(named, str) else named)])
    cfg.merge_from_dict({"custom_imports.imports": list(modules)})
    try:
        if imports and kind_of(cfg.model).uses_runner:
            import_modules_from_strings(**cfg.custom_imports)
    except (ImportError, SyntaxError) as error:
        cause = error.__context__ or error  # mmengine's own message leaves it out
        raise MmfireError(f"the custom_imports of {path} fail: {cause}") from error
    return cfg


def read_config(path: Path) -> Config:
    """Read a config as it is. A config is a Python program, so use only those that you trust."""
    allow_package_configs()
    try:
        return Config.fromfile(str(config_path(path)), import_custom_modules=False)
    except (SyntaxError, OSError, ImportError, KeyError, TypeError, NameError, ValueError) as error:
        raise MmfireError(f"the config {path} cannot be loaded: {error}") from error


def require_known_keys(name: str, section: Mapping[str, Any], keys: Collection[str]) -> None:
    """Refuse a key of the config's section `name` that is not one of `keys`."""
    if unknown := set(section) - set(keys):
        raise MmfireError(f"{name}.{min(unknown)} is not one of {', '.join(keys)}")


def share_data_settings(cfg: Config) -> None:
    """Give `cfg.data` to the dataloaders, which hold copies made when the base config was read."""
    for name in ("train_dataloader", "val_dataloader", "test_dataloader"):
        if cfg.get(name):
            cfg[name].dataset.data = copy.deepcopy(cfg.data)


def set_class_count(model: Any, count: int) -> None:
    """Set `num_classes` in each head but the RPN, which only tells objects from background."""
    if isinstance(model, list | tuple):
        for item in model:
            set_class_count(item, count)
    elif isinstance(model, dict):
        if "num_classes" in model:
            model["num_classes"] = count
        for key, value in model.items():
            if key != "rpn_head":
                set_class_count(value, count)


def _apply_options(cfg: Config, options: Mapping[str, Any]) -> None:
    """A key that nothing reads is refused, or the run would seem to have had that setting."""
    sections, before = [*cfg, *_OPTIONAL_SECTIONS.split()], _unchecked_keys(cfg)
    for key in options:
        if (section := key.partition(".")[0]) not in sections:
            raise _not_a_setting(key, get_close_matches(section, sections, n=1))
    try:
        cfg.merge_from_dict(dict(options))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise MmfireError(f"an option does not fit the config: {error}") from error
    for key in _unchecked_keys(cfg):
        if key not in before and not _is_optional(key):
            raise _not_a_setting(key, _similar_keys(key, before, 0.6))


def _refuse_misspelt_keys(cfg: Config, path: Path) -> None:
    """A file may hold keys for the user's own modules, so only near misses are refused there."""
    keys = _unchecked_keys(cfg)
    for position, key in enumerate(keys):
        parent = key.rpartition(".")[0]
        # A base's keys come first, so the later one of two is the one that the user added.
        siblings = [other for other in keys[:position] if other.rpartition(".")[0] == parent]
        if (similar := _similar_keys(key, siblings, 0.9)) and not _is_optional(key):
            raise MmfireError(f"in {path}, {_not_a_setting(key, similar)}")


def _unchecked_keys(cfg: Config) -> list[str]:
    """The dotted path of each key for which no constructor would notice a mistake."""

    def walk(value: Any, path: str) -> Iterator[str]:
        name = path.rpartition(".")[2]
        if isinstance(value, list | tuple):
            for index, item in enumerate(value):
                yield from walk(item, f"{path}.{index}")
        elif isinstance(value, Mapping) and name not in _FREE_DICTS:
            checked = "type" in value and name != "nms"
            for key, item in value.items():
                if path.startswith(_UNCHECKED_SECTIONS) and not checked and key != "_delete_":
                    yield f"{path}.{key}"
                yield from walk(item, f"{path}.{key}")

    return [key for name in cfg for key in walk(cfg[name], name)]


def _is_optional(key: str) -> bool:
    *_, parent, name = (piece for piece in key.split(".") if not piece.isdigit())
    return name in _OPTIONAL_KEYS.get(parent, "").split()


def _similar_keys(key: str, known: Collection[str], cutoff: float) -> list[str]:
    """The keys with the most similar last name, those in the most similar place first."""
    names = {other: other.rpartition(".")[2] for other in known}
    nearest = get_close_matches(key.rpartition(".")[2], list(names.values()), 1, cutoff)
    return get_close_matches(key, [other for other in known if names[other] in nearest], 1, 0)


def _not_a_setting(key: str, similar: list[str]) -> MmfireError:
    hint = f"did you mean {similar[0]}?" if similar else "the manual's page on training lists some"
    return MmfireError(f"{key} is not a setting of this config; {hint}")
