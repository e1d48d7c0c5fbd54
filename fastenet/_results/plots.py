"""Matplotlib pictures of results."""

from typing import Any

import numpy as np
lazy from matplotlib.collections import LineCollection

from fastenet._inputs.options import list_some
from fastenet._kernels.machine.vectors import Array

from .display import require

_NAMED = 10  # as many as there are default colours
_BARS = 25
_MOST_GREY_LINES = 2000
_AS_TEXT = {"parse_math": False, "usetex": False}  # a name with dollar signs is not a formula


def _axes(ax: Any) -> Any:
    return (
        require("matplotlib.pyplot", "plot").subplots(figsize=(8, 4.5), layout="constrained")[1] if ax is None else ax
    )


def _short(name: Any) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= 30 else text[:29] + "\N{HORIZONTAL ELLIPSIS}"


def _target_index(result: Any, target: Any) -> tuple[int, ...]:
    """The target's position, as an index that is empty if there is no such axis. The first by default."""
    if "target" not in result.axes:
        return ()
    labels = list(result._labels("target"))
    if target in labels:
        return (labels.index(target),)
    if target is None or (isinstance(target, int | np.integer) and -len(labels) <= target < len(labels)):
        return (int(target or 0),)
    raise ValueError(f"target must be a position or one of {list_some(labels)}, not {target!r}.")


def _name_target(ax: Any, result: Any, index: tuple[int, ...]) -> None:
    if index:
        ax.set_title(f"target: {_short(result._labels('target')[index[0]])}", loc="left", **_AS_TEXT)


def _coefficients(result: Any, index: tuple[Any, ...]) -> tuple[Array, Array]:
    """The features that some of the chosen models use, and their coefficients."""
    coef = result.sparse_coef[np.arange(result._coef.shape[0]).reshape(result._shape)[index]]
    used = np.unique(coef.indices)
    return used, coef[:, used].toarray()


def _draw_lines(ax: Any, x: Array, values: Array, names: list[Any], importance: Array) -> None:
    """A line for each column: the most important in colour and in the legend, and the rest in grey."""
    ranked = np.argsort(-importance, kind="stable")
    rest = ranked[_NAMED : _NAMED + _MOST_GREY_LINES]
    marker = "o" if len(x) == 1 else None
    handles = [ax.plot(x, values[:, j], marker=marker, label=str(names[j]), zorder=3)[0] for j in ranked[:_NAMED]]
    labels = [_short(names[j]) for j in ranked[:_NAMED]]
    if len(rest):
        segments = np.stack(np.broadcast_arrays(x, values[:, rest].T), axis=-1)
        handles.append(ax.add_collection(LineCollection(list(segments), colors="0.75", linewidths=0.5)))
        labels.append(f"{len(ranked) - _NAMED:,} others")
        ax.autoscale_view()
    if handles:
        has_room = len(ax.figure.axes) == 1 and ax.figure.get_layout_engine()
        place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)} if has_room else {"loc": "best"}
        legend = ax.legend(handles, ["name"] * len(handles), fontsize="small", frameon=False, **place)
        for text, label in zip(legend.get_texts(), labels, strict=True):  # legend() hides names that start with _
            text.set(text=label, **_AS_TEXT)


def _alpha_axis(ax: Any, alphas: Array) -> None:
    if alphas.min() > 0:
        ax.set_xscale("log")
    elif alphas.max() > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    ax.set_xlabel("alpha")


def _draw_coefficients(ax: Any, result: Any, x: Array, index: tuple[Any, ...]) -> None:
    (used, values), order, names = _coefficients(result, index), np.argsort(x), result._features()
    importance = np.abs(values).mean(axis=0) * np.sqrt(result.feature_variances[used])
    ax.axhline(0, color="0.3", linewidth=0.6)
    _draw_lines(ax, x[order], values[order], [names[j] for j in used], importance)
    ax.set_ylabel("coefficient")


def plot_path(path: Any, ax: Any, target: Any, l1_ratio: float | None) -> Any:
    index = own = _target_index(path, target)
    if "l1_ratio" in path.axes:
        ratios = list(path.l1_ratio)
        if l1_ratio is not None and l1_ratio not in ratios:
            raise ValueError(f"l1_ratio must be one of {list_some(ratios)}, not {l1_ratio!r}.")
        index += (0 if l1_ratio is None else ratios.index(l1_ratio),)
    ax = _axes(ax)
    _alpha_axis(ax, path.alphas[index])
    _draw_coefficients(ax, path, path.alphas[index], index)
    _name_target(ax, path, own)
    if len(index) > len(own):
        ax.set_title(f"l1_ratio = {path.l1_ratio[index[-1]]:g}", loc="right")
    return ax


def plot_cv(result: Any, ax: Any, target: Any) -> Any:
    index, ax = _target_index(result, target), _axes(ax)
    ratios, folds = np.atleast_1d(result.l1_ratios), result.mse.shape[-1]
    chosen = int(np.argmax(ratios == np.broadcast_to(result.l1_ratio, result._shape)[index]))
    alphas, sizes = (np.atleast_2d(values[index]) for values in (result.alphas, result.path.n_selected))
    mse = result.mse[index].reshape(*alphas.shape, folds)
    _alpha_axis(ax, alphas)
    for r, ratio in enumerate(ratios):
        order = np.argsort(alphas[r])
        x, errors = alphas[r, order], mse[r, order]
        mean, label = errors.mean(axis=1), f"l1_ratio = {ratio:g}"
        (line,) = ax.plot(
            x, mean, linewidth=2 if r == chosen else 0.8, marker="o" if len(x) == 1 else None, label=label
        )
        if r == chosen:
            error = errors.std(axis=1, ddof=min(1, folds - 1)) / np.sqrt(folds)
            band = "\N{PLUS-MINUS SIGN} one standard error"
            ax.fill_between(x, mean - error, mean + error, color=line.get_color(), alpha=0.2, linewidth=0, label=band)
    for rule, value, style in (("min", result.alpha_min, "--"), ("1se", result.alpha_1se, ":")):
        alpha = np.asarray(value)[index]
        size = sizes[chosen, np.argmax(alphas[chosen] == alpha)]
        label = f"{rule}{' (chosen)' * (rule == result.rule)}: alpha = {alpha:.3g}, {size} features"
        ax.axvline(alpha, color="0.2", linestyle=style, linewidth=1, label=label)
    ticks = np.argsort(alphas[chosen])[np.unique(np.linspace(0, alphas.shape[1] - 1, 8).astype(int))]
    top = ax.secondary_xaxis("top")
    top.set_xticks(alphas[chosen, ticks], [str(size) for size in sizes[chosen, ticks]])
    top.minorticks_off()
    top.set_xlabel("selected features")
    ax.set_ylabel("cross-validated mean squared error")
    ax.legend(fontsize="small")
    _name_target(ax, result, index)
    return ax


def plot_rolling(result: Any, ax: Any, target: Any) -> Any:
    index, ax = _target_index(result, target), _axes(ax)
    _draw_coefficients(ax, result, result.ends, (slice(None), *index))
    ax.set_xlabel("end of window (row)")
    _name_target(ax, result, index)
    return ax


def plot_resamples(result: Any, ax: Any, target: Any) -> Any:
    index, ax = _target_index(result, target), _axes(ax)
    frequency, names = result.selection_frequency[index], result._features()
    if result.alphas is None:
        top = np.argsort(-frequency, kind="stable")[:_BARS][::-1]
        ax.barh(np.arange(len(top)), frequency[top])
        ax.set_yticks(np.arange(len(top)), [_short(names[j]) for j in top], fontsize="small", **_AS_TEXT)
        shown = f" (top {_BARS} of {len(names):,} features)" if len(names) > _BARS else ""
        ax.set(xlim=(0, 1), xlabel="selection frequency" + shown)
    else:
        alphas, used = result.alphas[index], np.flatnonzero(frequency.any(axis=0))
        order = np.argsort(alphas)
        _alpha_axis(ax, alphas)
        _draw_lines(ax, alphas[order], frequency[order][:, used], [names[j] for j in used], frequency[:, used].mean(0))
        ax.set(ylim=(-0.02, 1.02), ylabel="selection frequency")
    _name_target(ax, result, index)
    return ax
