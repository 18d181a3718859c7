# Copy to .github/workflows/. Set the repository variable OPCERT_URL to opcert's git URL.
name: kernels
on:
  pull_request:
  schedule:
    - cron: "0 3 * * *"

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    env:
      TRITON_INTERPRET: "1" # this runner has no GPU
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install opcert
        env:
          OPCERT_URL: ${{ vars.OPCERT_URL }}
        run: |
          git clone --depth 1 "$OPCERT_URL" "$RUNNER_TEMP/opcert"
          "$RUNNER_TEMP/opcert/dev" packages
          pip install pytest numpy "$RUNNER_TEMP/opcert[torch]"
      - name: Check the kernels
        env:
          # Other cases each night
          SEED: ${{ github.event_name == 'schedule' && github.run_number || 1 }}
        run: pytest --opcert-seed "$SEED"
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: findings
          path: out/checks
