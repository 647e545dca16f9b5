schema_version: 1

context:
  version: "0.1.0"

package:
  name: conda-gpu
  version: ${{ version }}

# For conda-forge, give the `url` and `sha256` of the released sdist: see docs/contributing.md.
source:
  path: ../..

build:
  number: 0
  noarch: python
  script: ${{ PYTHON }} -m pip install . -vv --no-deps --no-build-isolation

requirements:
  host:
    - python ${{ python_min }}.*
    - hatchling
    - pip
  run:
    - python >=${{ python_min }}
    - backports.zstd >=1
    - conda >=25.7
    - conda-package-streaming >=0.9
    - chardet >=7.4.3
    - filelock >=3.12
    - msgspec >=0.18
    - nvidia-ml-py >=11.450
    - packaging >=24
    - pip >=23
    - pyelftools >=0.29
    - python-build >=1.2
    - python-installer >=1
    - python-isal >=1.6
    - requests >=2.34
    - resolvelib >=1.1
    - ruamel.yaml >=0.17
    - tomli >=2
    - truststore >=0.8

tests:
  - requirements:
      run:
        - python ${{ python_min }}.*
    script:
      - python -m pip check
      - python -c "import conda_gpu.cli.create"
      - python -m conda gpu-info --gpu "RTX 3060"
      - python -m conda gpu-templates tensorflow

about:
  summary: A conda plugin that builds deep-learning environments that fit the NVIDIA driver and card.
  description: |
    conda-gpu reads the NVIDIA driver and cards, and builds a TensorFlow, PyTorch, JAX or CuPy environment that can use
    them. It picks the build, CUDA, cuDNN and Python together, writes a lockfile, and trains a small model on the card.
    Install it in the environment that holds conda.
  homepage: https://example.org/conda-gpu
  license: BSD-3-Clause
  license_file: LICENSE

extra:
  recipe-maintainers: []
