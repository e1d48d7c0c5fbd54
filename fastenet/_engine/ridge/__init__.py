"""Ridge by a factor or an eigendecomposition, which targets, alphas and folds share."""
