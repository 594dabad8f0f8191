"""Both solvers on problems that we did not write, beside independent references."""
