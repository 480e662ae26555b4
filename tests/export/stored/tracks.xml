<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <version>1.1</version>
  <meta>
    <task>
      <size>9</size>
      <mode>interpolation</mode>
      <start_frame>0</start_frame>
      <stop_frame>8</stop_frame>
      <frame_filter />
      <labels>
        <label>
          <name>&lt;a&amp;b&gt;</name>
          <number>1</number>
        </label>
        <label>
          <name>Zoë</name>
          <number>2</number>
        </label>
      </labels>
      <original_size>
        <width>64</width>
        <height>48</height>
      </original_size>
    </task>
  </meta>
  <track id="0" label="Zoë" source="auto" group_id="1">
    <box frame="1" xtl="25.5" ytl="19.25" xbr="36" ybr="29.75" keyframe="1" outside="0" occluded="0" z_order="0">
      <attribute name="keypoints">[[5.0, 5.0, 0.1875], [25.0, 20.0, 0.921875]]</attribute>
      <attribute name="plate">'007</attribute>
      <attribute name="doubt">0.0</attribute>
      <attribute name="filled">False</attribute>
      <attribute name="score">0.5</attribute>
    </box>
    <box frame="2" xtl="9.75" ytl="2" xbr="20.25" ybr="12.5" keyframe="1" outside="0" occluded="0" z_order="0">
      <attribute name="keypoints">[[29.0, 19.0, 0.515625], [3.0, 4.0, 0.390625]]</attribute>
      <attribute name="plate">'007</attribute>
      <attribute name="doubt">0.25</attribute>
      <attribute name="filled">False</attribute>
      <attribute name="score">0.5</attribute>
    </box>
    <box frame="3" xtl="9.75" ytl="2" xbr="20.25" ybr="12.5" keyframe="1" outside="1" occluded="0" z_order="0" />
    <box frame="5" xtl="19.75" ytl="27.25" xbr="30.25" ybr="37.75" keyframe="1" outside="0" occluded="0" z_order="0">
      <attribute name="keypoints">[[24.0, 16.0, 0.203125], [24.0, 46.0, 0.046875]]</attribute>
      <attribute name="plate">'007</attribute>
      <attribute name="doubt">0.625</attribute>
      <attribute name="filled">False</attribute>
      <attribute name="score">0.25</attribute>
    </box>
    <box frame="6" xtl="15.5" ytl="18.5" xbr="26" ybr="29" keyframe="1" outside="0" occluded="0" z_order="0">
      <attribute name="keypoints">[[22.0, 57.0, 0.0], [11.0, 2.0, 0.0]]</attribute>
      <attribute name="plate">'007</attribute>
      <attribute name="doubt">0.75</attribute>
      <attribute name="filled">False</attribute>
      <attribute name="score">0.5</attribute>
    </box>
    <box frame="7" xtl="15.5" ytl="18.5" xbr="26" ybr="29" keyframe="1" outside="1" occluded="0" z_order="0" />
  </track>
  <track id="41" label="&lt;a&amp;b&gt;" source="auto" group_id="2">
    <box frame="1" xtl="15.75" ytl="8.75" xbr="26.25" ybr="19.25" keyframe="1" outside="0" occluded="0" z_order="0">
      <attribute name="keypoints">[[10.0, 18.0, 0.109375], [31.0, 9.0, 0.453125]]</attribute>
      <attribute name="plate">'007</attribute>
      <attribute name="doubt">0.125</attribute>
      <attribute name="filled">False</attribute>
      <attribute name="score">0.25</attribute>
    </box>
    <box frame="2" xtl="3" ytl="1.25" xbr="13.5" ybr="11.75" keyframe="1" outside="0" occluded="0" z_order="0">
      <attribute name="keypoints">[[null, null, null], [null, null, null]]</attribute>
      <attribute name="plate">'007</attribute>
      <attribute name="doubt">0.375</attribute>
      <attribute name="filled">True</attribute>
      <attribute name="score">0.25</attribute>
    </box>
    <box frame="3" xtl="6" ytl="24.5" xbr="16.5" ybr="35" keyframe="1" outside="0" occluded="0" z_order="0">
      <attribute name="keypoints">[[30.0, 23.0, 0.8125], [16.0, 17.0, 0.28125]]</attribute>
      <attribute name="plate">'007</attribute>
      <attribute name="doubt">0.5</attribute>
      <attribute name="filled">False</attribute>
      <attribute name="score">0.5</attribute>
      <attribute name="label in this frame">Zoë</attribute>
    </box>
    <box frame="4" xtl="6" ytl="24.5" xbr="16.5" ybr="35" keyframe="1" outside="1" occluded="0" z_order="0" />
    <box frame="8" xtl="29" ytl="22" xbr="39.5" ybr="32.5" keyframe="1" outside="0" occluded="0" z_order="0">
      <attribute name="keypoints">[[16.0, 61.0, 0.28125], [11.0, 20.0, 0.796875]]</attribute>
      <attribute name="plate">'007</attribute>
      <attribute name="doubt">0.875</attribute>
      <attribute name="filled">False</attribute>
      <attribute name="score">0.25</attribute>
    </box>
  </track>
  <image id="1" name="frame_000001.png" width="64" height="48">
    <mask label="Zoë" group_id="1" rle="0, 2, 1, 3, 2, 3, 1, 1, 3, 2, 2, 1, 1, 1, 3, 1, 4, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 1, 1" left="0" top="30" width="12" height="4" occluded="0" z_order="0" />
    <mask label="&lt;a&amp;b&gt;" group_id="2" rle="0, 2, 1, 2, 1, 3, 1, 2, 6, 1, 2, 3, 2, 3, 2, 1, 1, 1, 3, 1, 3, 2, 2, 1, 1, 1" left="0" top="30" width="12" height="4" occluded="0" z_order="0" />
  </image>
  <image id="2" name="frame_000002.png" width="64" height="48">
    <mask label="Zoë" group_id="1" rle="8, 2, 4, 3, 3, 2, 1, 5, 1, 2, 1, 1, 2, 2, 3, 1, 2, 4, 1" left="0" top="30" width="12" height="4" occluded="0" z_order="0" />
  </image>
  <image id="3" name="frame_000003.png" width="64" height="48">
    <mask label="Zoë" group_id="2" rle="0, 2, 1, 1, 2, 3, 1, 5, 2, 1, 1, 1, 2, 2, 3, 3, 2, 1, 1, 3, 1, 3, 5, 2" left="0" top="30" width="12" height="4" occluded="0" z_order="0" />
  </image>
  <image id="5" name="frame_000005.png" width="64" height="48">
    <mask label="Zoë" group_id="1" rle="0, 3, 2, 5, 1, 1, 2, 2, 1, 1, 1, 2, 2, 2, 2, 1, 1, 2, 2, 1, 2, 2, 3, 1, 1, 1, 3, 1" left="0" top="30" width="12" height="4" occluded="0" z_order="0" />
  </image>
  <image id="6" name="frame_000006.png" width="64" height="48">
    <mask label="Zoë" group_id="1" rle="0, 4, 3, 2, 1, 2, 1, 2, 1, 4, 1, 3, 2, 1, 3, 1, 2, 1, 3, 1, 2, 1, 1, 4, 2" left="0" top="30" width="12" height="4" occluded="0" z_order="0" />
  </image>
  <image id="8" name="frame_000008.png" width="64" height="48">
    <mask label="&lt;a&amp;b&gt;" group_id="2" rle="0, 1, 1, 3, 1, 1, 1, 5, 3, 1, 5, 5, 1, 1, 1, 1, 2, 3, 4, 2, 2, 2, 2" left="0" top="30" width="12" height="4" occluded="0" z_order="0" />
  </image>
</annotations>
