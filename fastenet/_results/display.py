"""Results as text and as HTML."""

import importlib
from html import escape
from typing import Any

import numpy as np

_ROWS_SHOWN = 15


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = {"sklearn": "scikit-learn"}.get(extra, module.partition(".")[0])
        raise ImportError(
            f'This needs {package}. Install it with `pip install {package}`, or with `pip install ".[{extra}]"` '
            "in a clone of fastenet."
        ) from error


def _span(values: Any, style: str = ".4g") -> str:
    low, high = np.min(values), np.max(values)
    return f"{low:{style}}" if low == high else f"{low:{style}} to {high:{style}}"


def _facts(result: Any) -> dict[str, str]:
    facts = {}
    if result.axes:
        facts["models"] = " x ".join(f"{n} {axis}" for n, axis in zip(result._shape, result.axes, strict=True))
    alpha = getattr(result, "alpha", None)
    facts["alpha"] = _span(result.alphas if alpha is None else alpha)
    facts["l1_ratio"] = _span(result.l1_ratio)
    facts["selected"] = f"{_span(result.n_selected, 'd')} of {result._coef.shape[1]}"
    count, done = np.size(result.converged), np.count_nonzero(result.converged)
    facts["converged"] = "True" if done == count else "False" if count == 1 else f"{done} of {count}"
    return facts


def as_text(result: Any) -> str:
    return f"{type(result).__name__}({', '.join(f'{name}={fact}' for name, fact in _facts(result).items())})"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    def line(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    # The classes keep MathJax away from dollar signs in column names.
    body = "".join(line(row, "td") for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore">{line(headings, "th")}{body}</table>'


def as_html(result: Any) -> str:
    facts = _facts(result)
    facts["largest gap" if result.axes else "gap"] = f"{np.max(result.gap):.1e}"
    if hasattr(result, "rule"):
        facts["chosen by"] = f"{result.mse.shape[-1]}-fold CV, rule {result.rule}"
    if not result.axes:
        facts["intercept"] = f"{result.intercept:.4g}"
        score = result.coef * np.sqrt(result.feature_variances)
        columns = {"coef": (result.coef, ".4g"), "coef \N{MULTIPLICATION SIGN} sd": (score, ".4g")}
    else:
        score = np.asarray((result._coef != 0).sum(axis=0)).ravel() / result._coef.shape[0]
        columns = {"models that select it": (score, ".0%")}
    selected = np.flatnonzero(score if result.axes else result.coef)
    ranked, names = selected[np.argsort(-np.abs(score[selected]), kind="stable")], result._features()
    rows = [[str(names[j]), *(f"{v[j]:{style}}" for v, style in columns.values())] for j in ranked[:_ROWS_SHOWN]]
    notes = [f"{len(ranked) - _ROWS_SHOWN} more selected features are in to_frame()."] * (len(ranked) > _ROWS_SHOWN)
    notes += ["The error is still falling at the smallest alpha."] * bool(np.any(getattr(result, "at_grid_edge", 0)))
    return (
        f"<div><strong>{type(result).__name__}</strong>{_table(list(facts), [list(facts.values())])}"
        + (_table(["feature", *columns], rows) if rows else "<p>No feature is selected.</p>")
        + "".join(f"<p>{note}</p>" for note in notes)
        + "</div>"
    )
