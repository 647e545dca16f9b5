"""Names GeForce cards by their PCI device id, which is all that Windows knows of a card with no driver.

The table starts at the 700 series. Memory sizes and laptop variants share their card's name. It was model-written,
then compared with the PCI ID database (pci.ids) of June 2025.
"""

from __future__ import annotations

_MODELS = {
    "GeForce": """
        830M=1340, 840M=1341 1393, 910M=129a, 920M=1299, 920MX=134f, 930M=1346 1349, 930MX=134e, 940M=1347 139c,
        940MX=134b 134d 179c, MX110=174e, MX130=174d, MX150=1c90 1d10 1d12, MX230=1d11, MX250=1d13 1d52,
        MX330=1d16 1d56, MX350=1c94 1c96, MX450=1f97 1f98 1f9c, MX550=1f9f 1fa0, MX570=25a6 25a7 25aa""",
    "GeForce GT": """
        710=1281 1289 128b, 720=1286 1288, 730=0fc9 1287, 730M=0fe1 1290 1293, 740=0fc8, 740M=0fdf 1292 1294,
        750M=0fe4, 1010=1d02, 1030=1d01""",
    "GeForce GTX": """
        745=1382, 750=1381, 750 Ti=1380 139d, 760=1187 118e 1191, 770=1184, 780=1004 1007, 780 Ti=1008 100a,
        850M=1391, 860M=119a 1392, 950=1402, 950M=139a, 960=1401 1406, 960M=139b, 965M=13d9 1427 1619 1667, 970=13c2,
        970M=13d8 1618, 980=13c0 13da 161a, 980M=13d7 1617, 980 Ti=17c8, TITAN X=17c2,
        1050=1c22 1c62 1c81 1c83 1c8d 1c91 1c92 1ccd, 1050 Ti=1c21 1c61 1c82 1c8c 1c8f 1ccc,
        1060=1b83 1b84 1c02 1c03 1c04 1c06 1c20 1c23 1c60, 1070=1b81 1ba1 1ba2 1be1, 1070 Ti=1b82,
        1080=1b80 1ba0 1be0, 1080 Ti=1b06, 1630=1f83, 1650=1f0a 1f82 1f91 1f92 1f94 1f96 1f9d 1fd9 1fdd 2188,
        1650 SUPER=2187, 1650 Ti=1f95 2192, 1660=2184, 1660 SUPER=1f09 21c4, 1660 Ti=2182 2191 21d1""",
    "GeForce RTX": """
        2050=25a9 25ad 25ed, 2060=1e89 1f03 1f08 1f11 1f12 1f15 1f51 1f55, 2060 SUPER=1f06 1f42 1f47,
        2070=1f02 1f07 1f10 1f14 1f50 1f54, 2070 SUPER=1e84 1e91 1ec2 1ec7 1ed1, 2080=1e82 1e87 1e90 1ed0,
        2080 SUPER=1e81 1e93 1ed3, 2080 Ti=1e04 1e07,
        3050=2507 2508 2582 2583 2584 25a2 25a5 25ab 25ac 25e2 25e5 25ec, 3050 Ti=2523 2563 25a0 25e0,
        3060=2487 24c7 2501 2503 2504 2509 2520 2521 2544 2560 2561, 3060 Ti=2414 2486 2489 24c9,
        3070=2484 2488 249d 24c8 24dd, 3070 Ti=2207 2482 24a0 24e0, 3080=2206 220a 2216 249c 24dc,
        3080 Ti=2208 2420 2460, 3090=2204, 3090 Ti=2203,
        4050=28a1 28e1, 4060=2808 2882 28a0 28e0, 4060 Ti=2788 2803 2805, 4070=2709 2786 2820 2860, 4070 SUPER=2783,
        4070 Ti=2782, 4070 Ti SUPER=2689 2705, 4080=2704 27a0 27e0, 4080 SUPER=2702 2703, 4090=2684 2685 2717 2757,
        5050=2d98 2dd8, 5060=2d05 2d19 2d59, 5060 Ti=2d04, 5070=2d18 2d58 2f04, 5070 Ti=2c05 2f18 2f58,
        5080=2c02 2c19 2c59, 5090=2b85 2b87 2c18 2c58""",
}


def names() -> dict[int, str]:
    """Return the card's name for each PCI device id."""
    by_id = {}
    for series, models in _MODELS.items():
        for entry in models.split(","):
            model, device_ids = entry.strip().split("=")
            for device_id in device_ids.split():
                by_id[int(device_id, 16)] = f"{series} {model}"
    return by_id
