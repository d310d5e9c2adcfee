"""Where the objects are in 3D: cameras, transforms, depth and lidar, boxes."""
