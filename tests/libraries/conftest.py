from harness import use_python_package

use_python_package()
