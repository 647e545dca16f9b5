# Written by conda-gpu. Install it with `conda gpu-create -n NAME --lockfile FILE`, conda-lock or micromamba.
# `conda env create` cannot install it.
version: 1
metadata:
  content_hash:
    linux-64: c419a41bcb22396658d9b3d7319d97f4e792c88cd9ac8f436e865ad001dd631a
  channels:
  - url: https://example.org/forge
    used_env_vars: []
  platforms:
  - linux-64
  sources:
  - conda-gpu
  custom_metadata:
    created_by: conda-gpu 0.1.0
    conda_gpu: '{"format": 4, "specs": ["tensorflow=2.10", "tqdm"], "pip": ["einops"], "platforms": {"linux-64": {"frameworks": [{"name": "tensorflow", "version": "2.10.1", "manager": "pip", "cuda": "11.8", "cudnn": "8.9.7.29", "kernels": "native"}], "machines": [{"format": 1, "platform": "linux-64", "driver": {"version": "570.86.10", "cuda": "12.8"}, "glibc": "2.28", "avx": true, "wsl": false, "gpus": [{"name": "GeForce RTX 3060", "compute_capability": "8.6", "memory_mib": null}]}], "serves": {"driver": "460.27.03", "compute_capabilities": ["5.0", "5.2", "6.0", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0"]}, "count": 12, "request": {}, "facts": {"conda:cudatoolkit": {"title": "cudatoolkit 11.8.0", "evidence": "metadata", "provides_cuda": "11.8"}, "conda:cudnn": {"title": "cudnn 8.9.7.29", "evidence": "metadata", "provides_cudnn": "8.9.7.29"}, "pip:tensorflow": {"title": "TensorFlow 2.10.1", "evidence": "catalogue", "code": [{"of": "build", "sass": ["3.5", "5.0", "6.0", "7.0", "7.5"], "partial": ["8.0"], "ptx": ["8.0"], "ptx_cuda": "11.2"}], "needs_cuda": ">=11.2,<12", "needs_cudnn": ">=8.1,<9", "needs_libdevice": true, "needs_avx": true, "glibc": "2.17"}}}}}'
package:
- name: cudatoolkit
  version: 11.8.0
  build: '0'
  manager: conda
  platform: linux-64
  dependencies: {}
  url: https://example.org/forge/linux-64/cudatoolkit-11.8.0-0.tar.bz2
  hash:
    md5: 76d7d8abb60a992b2e5771ed824ed85f
    sha256: b7e8a78d251b8466b1272922cb1664c9395a0ccada568bac32a5570e897dc301
  category: main
  optional: false
- name: cudnn
  version: 8.9.7.29
  build: cuda11_0
  manager: conda
  platform: linux-64
  dependencies:
    cudatoolkit: 11.*
  url: https://example.org/forge/linux-64/cudnn-8.9.7.29-cuda11_0.tar.bz2
  hash:
    md5: 6b6227108be4de12e448c40c8446bee5
    sha256: c2c627b6773c5e987d1eea97a18303e8b34beb57c1b8079d9893e8ec3680e19d
  category: main
  optional: false
- name: h5py
  version: 3.14.0
  build: py310_0
  manager: conda
  platform: linux-64
  dependencies:
    python: 3.10.*
  url: https://example.org/forge/linux-64/h5py-3.14.0-py310_0.tar.bz2
  hash:
    md5: a59b389dc1f47e9c1b515766a3fcd3d0
    sha256: 32a79d7d5d88b4c749485b8c5a3dcad81108849b23e8766f116d06f00305dcd5
  category: main
  optional: false
- name: numpy
  version: 1.26.4
  build: py310_0
  manager: conda
  platform: linux-64
  dependencies:
    python: 3.10.*
  url: https://example.org/forge/linux-64/numpy-1.26.4-py310_0.tar.bz2
  hash:
    md5: 961b803ed65eca72e2de987ead532699
    sha256: 9bc93ad236f7927589a094f73e0507e86c120864984a8214fccace33d8158282
  category: main
  optional: false
- name: pip
  version: '25.0'
  build: '0'
  manager: conda
  platform: linux-64
  dependencies: {}
  url: https://example.org/forge/linux-64/pip-25.0-0.tar.bz2
  hash:
    md5: 9964058c92577bc138bfb697650d04ca
    sha256: 327e5821e50e5d2421e5d410214610bbe51931540026bdf0189b0247785f5542
  category: main
  optional: false
- name: protobuf
  version: 3.19.6
  build: py310_0
  manager: conda
  platform: linux-64
  dependencies:
    python: 3.10.*
  url: https://example.org/forge/linux-64/protobuf-3.19.6-py310_0.tar.bz2
  hash:
    md5: 2fa17573924069f227b29ecfa24eb4da
    sha256: 4dbf2bc4365d2b970ab7428cc5d0f87e6f859a0fc117b73e1ba9269ce4ca988f
  category: main
  optional: false
- name: python
  version: 3.10.8
  build: cpython_0
  manager: conda
  platform: linux-64
  dependencies:
    pip: ''
  url: https://example.org/forge/linux-64/python-3.10.8-cpython_0.tar.bz2
  hash:
    md5: 20efc7be109fdf62bf7f3733e2d2b88f
    sha256: 3026fa393f14dfb1a7751b865da33dcff327f563bb130f4eb1d46f044d07390d
  category: main
  optional: false
- name: tqdm
  version: '4.66'
  build: '0'
  manager: conda
  platform: linux-64
  dependencies:
    python: ''
  url: https://example.org/forge/linux-64/tqdm-4.66-0.tar.bz2
  hash:
    md5: 9557150976bd8e6c7b0c8406c84e6aab
    sha256: f8654a3d4ac97167b45dc5d082c5c09cdb8dd88d26337cc41f6c4efeb01cac85
  category: main
  optional: false
- name: einops
  version: 0.8.0
  manager: pip
  platform: linux-64
  dependencies: {}
  url: https://example.org/files/einops-0.8.0-py3-none-any.whl
  hash:
    sha256: 5ca589fbfffcb6f16283fc379dd32b664d88207857c50012da12bf7ba65252c6
  category: main
  optional: false
- name: keras
  version: 2.10.0
  manager: pip
  platform: linux-64
  dependencies:
    h5py: '*'
  url: https://example.org/files/keras-2.10.0-py3-none-any.whl
  hash:
    sha256: 71e9b7b169fe4dd18119a6776afdbe715a89a02d8ba938202a4e35b842e75138
  category: main
  optional: false
- name: tensorboard
  version: 2.10.1
  manager: pip
  platform: linux-64
  dependencies:
    protobuf: <3.20,>=3.9.2
  url: https://example.org/files/tensorboard-2.10.1-py3-none-any.whl
  hash:
    sha256: f25336a66875309190c7ba912634999ff324aa3e76ab9bc2d8e45390f295dc64
  category: main
  optional: false
- name: tensorflow
  version: 2.10.1
  manager: pip
  platform: linux-64
  dependencies:
    keras: ==2.10.*
    numpy: '>=1.20'
    protobuf: '>=3.9.2'
    tensorboard: ==2.10.*
  url: https://example.org/files/tensorflow-2.10.1-cp310-cp310-manylinux2014_x86_64.whl
  hash:
    sha256: 4591e04a757d52e0b4bb44cae957d0c1dc401ca337cea887649286c63c6cf532
  category: main
  optional: false
