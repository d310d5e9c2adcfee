# Replaces the local_costmap section of your Nav2 parameter file. See docs/nav2.md.
local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      rolling_window: true
      width: 6
      height: 6
      resolution: 0.05
      robot_radius: 0.22
      update_frequency: 5.0
      publish_frequency: 2.0
      plugins: [obstacle_layer, inflation_layer]
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        # In one layer, so that the scan clears the cells that an object has left.
        observation_sources: scan objects
        scan:
          topic: /scan
          data_type: LaserScan
          marking: true
          clearing: true
          max_obstacle_height: 2.0
          obstacle_max_range: 4.0
          raytrace_max_range: 4.5
        objects:
          topic: /yolo/object_points
          data_type: PointCloud2
          # Ranges count from here. Without it they count from the origin of target_frame.
          sensor_frame: base_link
          marking: true
          clearing: false
          min_obstacle_height: 0.05
          # The default of 0 would drop every point.
          max_obstacle_height: 2.0
          obstacle_max_range: 4.0
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.55
        cost_scaling_factor: 3.0
