/** Why a test is skipped without one of the tools that ./dev gets from conda-forge. */
export const needsConda = (tool) => `needs ${tool}: put micromamba on PATH and run ./dev test`;
