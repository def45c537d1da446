import subprocess
import sys


def test_the_page_of_passes_is_current(res):
    # In a process of its own, where no other test has registered a pass.
    page = subprocess.run([sys.executable, "-m", "circleopt", "passes", "--markdown"], capture_output=True, check=True)
    assert page.stdout == (res.parent / "docs/passes.md").read_bytes(), "circleopt passes --markdown > docs/passes.md"
